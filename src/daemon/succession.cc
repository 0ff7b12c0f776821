#include "daemon/succession.h"

#include "base/keep.h"
#include "daemon/supervision.h"

namespace gfraid {
namespace {

constexpr const char* kAllTasks = "all";

std::string pause_of(const Report& report) {
  if (report.is_paused) return kAllTasks;
  return report.task && report.task->paused ? report.task->kind : "";
}

}  // namespace

Succession::Succession()
    : death_(keep::find(kept::kDeath)),
      reload_problem_(keep::find(kept::kReloadProblem).value_or("")),
      restarts_(std::stoull(keep::find(kept::kRestarts).value_or("0"))),
      follows_a_worker_(keep::find(kept::kConfig).has_value()),
      pause_(keep::find(kept::kPause).value_or("")) {
  if (const FileDescriptor file = keep::take(kept::kHandover)) inherited_.emplace(file);
}

std::optional<std::span<std::byte>> Succession::inherited() const {
  return inherited_ ? std::optional(inherited_->bytes()) : std::nullopt;
}

// The pause of a scrub must not hold up a rebuild that has come up since.
void Succession::take_office(RunningArray& array, const std::string& name, bool is_read_only) {
  if (is_read_only) return;
  keep::put(kept::kHandover, "", array.buffer_file().get());
  inherited_.reset();
  if (const std::optional<std::string> limit = keep::find(kept::kRateLimit)) {
    array.call(&Array::limit_tasks, std::stoull(*limit));
  }
  const std::optional<TaskReport> task = make_report(name, array.status(), {}, {}).task;
  if (pause_ == kAllTasks || (task && task->kind == pause_)) array.call(&Array::pause_tasks, true);
}

void Succession::note_clean_stop() { keep::drop(kept::kHandover); }

void Succession::note_rate_limit(uint64_t bytes_per_second) {
  keep::put(kept::kRateLimit, std::to_string(bytes_per_second));
}

void Succession::update(Report& report) {
  if (pause_ != pause_of(report)) keep::put(kept::kPause, pause_ = pause_of(report));
  report.pid = keep::owner_pid();
  report.worker_pid = ::getpid();
  report.worker_restarts = restarts_;
  report.reload_problem = reload_problem_;
  if (!reload_problem_.empty())
    report.notes.push_back("its last reload was undone: " + reload_problem_);
}

}  // namespace gfraid
