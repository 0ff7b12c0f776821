#include "daemon/daemon.h"

#include <algorithm>

#include "base/keep.h"
#include "base/log.h"
#include "daemon/gather.h"
#include "daemon/live_members.h"
#include "daemon/notices.h"
#include "daemon/supervision.h"

namespace gfraid {
namespace {

std::filesystem::path saved_blocks_directory(const Directories& directories,
                                             const std::string& name, const Config& config) {
  if (!config.saved_blocks_directory.empty()) return config.saved_blocks_directory;
  return directories.state / name / "saved-blocks";
}

}  // namespace

Daemon::Daemon(const Directories& directories, const std::string& name, const Config& config,
               bool force, const StopSignal& stop, std::function<void()> check_reload)
    : directories_(directories),
      name_(name),
      config_file_(directories, name),
      check_reload_(std::move(check_reload)),
      alerts_(alert_settings(directories, name, config.alert_program)),
      host_(alerts_, saved_blocks_directory(directories, name, config)),
      known_(config.members),
      known_table_(config.checksum_table) {
  open_array(config, force, stop);
  try {
    pulse_.emplace(array_->reactors());
    frontends_.emplace(*array_, directories, name, config, alerts_);
    control_.emplace(directories.control_socket(name),
                     [this](const Request& request) { return handle(request); });
  } catch (const Error&) {
    if (frontends_) frontends_->hand_over();
    stop_array();
    throw;
  }
  if (succession_.death()) {
    warn("worker_restarted",
         fmt::format("{} has a new worker, and has lost no write. The last one died because {}",
                     name_, *succession_.death()));
  }
}

void Daemon::open_array(const Config& config, bool force, const StopSignal& stop) {
  host_.keep_marks_in(directories_.mark_file(name_));
  const LiveMemberLookup other_arrays = ask_running_arrays(directories_, name_);
  const OpenPatience patience{config.engine.array.timing.io_deadline, &stop};
  const OpenPatience of_an_heir{.limit = patience.limit, .awaits_dead_worker = true};
  Assembly assembly = gather_members(name_, config, force, other_arrays,
                                     succession_.follows_a_worker() ? of_an_heir : patience, host_);
  const bool was_degraded = status_of(assembly.label, true).state == ArrayState::degraded;
  std::set<Uuid> just_returned;
  if (config.frontend == FrontendChoice::none) {
    for (const OpenedMember& opened : assembly.returning) just_returned.insert(opened.uuid);
  }
  const auto on_gpu_lost = [this](const std::string& reason) {
    warn("gpu_lost", "the GPU was lost, and the CPU has taken over: " + reason);
  };
  array_.emplace(std::move(assembly), config.engine, host_, on_gpu_lost, succession_.inherited());
  succession_.take_office(*array_, name_, config.engine.array.read_only);
  admin_.emplace(*array_, config_file_, std::move(just_returned), other_arrays, patience);

  // The engine alerts only on changes, so an array that was already degraded is reported here.
  const ArrayStatus status = array_->status();
  if (was_degraded && status.state == ArrayState::degraded &&
      config.frontend != FrontendChoice::none && !succession_.follows_a_worker()) {
    warn("degraded",
         fmt::format("{0} has started, and is still degraded; see: gfraid status {0}", name_));
  }
  remember(status);
}

void Daemon::warn(const char* event, const std::string& message) {
  log::error("{}", message);
  alerts_.post({event, message});
}

Reply Daemon::handle(const Request& request) {
  if (request.command == "status") return {.report = refresh()};
  if (request.command == "test-alert") {
    alerts_.send_test();
    return {};
  }
  if (request.command == "may-stop") {
    require_unused();
    return {};
  }
  if (request.command == "stop") {
    require_unused();
    if (is_reloading_) throw Error("{} is reloading; try again in a moment", name_);
    StopSignal::raise();
    stop();
    return {};
  }

  if (request.command == "fail") return carry_out(request);
  const std::lock_guard turn(command_mutex_);
  if (is_reloading_) throw Error("{} is reloading; try again in a moment", name_);
  if (request.command != "reload") return carry_out(request);
  begin_reload();
  return {.report = refresh()};
}

void Daemon::begin_reload() {
  if (!check_reload_) throw Error("{} is run by a command, and has no daemon to reload", name_);
  const std::optional<Report> report = refresh();
  if (!report) throw Error("{} has stopped", name_);
  try {
    if (report->state == "failed") throw Error("it has failed; see: gfraid status {}", name_);
    if (!report->stall.empty()) throw Error("{}; try again once that is over", report->stall);
    check_reload_();
  } catch (const Error& error) {
    throw Error("{} is not reloaded, and runs as before: {}", name_, error.what());
  }
  log::info("reloading {}", name_);
  is_reloading_ = true;
  StopSignal::raise();
}

Reply Daemon::carry_out(const Request& request) {
  const std::shared_lock keep_array(lifetime_mutex_);
  const std::optional<Report> before = refresh();
  if (!before) throw Error("{} is stopping; try again once it has stopped", name_);
  Reply reply;
  if (request.command == "forecast")
    return {.report = before, .forecast = admin_->forecast(request, *before)};
  for (const Uuid& uuid : admin_->carry_out(request, *before)) {
    reply.uuids.push_back(uuid.to_string());
  }
  if (request.command == "limit") Succession::note_rate_limit(request.bytes_per_second);
  reply.report = refresh();
  return reply;
}

std::optional<Report> Daemon::refresh() {
  const std::lock_guard lock(state_mutex_);
  if (has_stopped_) return std::nullopt;
  const ArrayStatus status = array_->status();
  remember(status);
  Report report = make_report(name_, status, array_->codec_status(), known_, known_table_);
  if (!config_problem_.empty()) report.notes.push_back(config_problem_);
  succession_.update(report);
  report.block_device = frontends_->block_device_path();
  report.nbd_socket = frontends_->nbd_socket_path();
  std::ranges::copy(frontends_->notes(), std::back_inserter(report.notes));
  if (!is_stopping_ && !frontends_->follow_size()) {
    report.notes.push_back(fmt::format(
        "the volume has grown, but this kernel cannot resize {1}, which ublk can from Linux 6.16. "
        "It gets the new size at the next start: unmount it, and run: gfraid stop {0} && gfraid "
        "start {0}",
        name_, report.block_device));
  }
  if (is_stopping_) report.notes.emplace_back(kStoppingNote);
  return report;
}

void Daemon::stop() {
  const std::lock_guard turn(command_mutex_);
  keep::put(kept::kStopping);
  if (has_handed_over_) return;  // The next worker will see to it.
  if (array_) {
    warn_if_in_use();
    std::unique_lock lock(state_mutex_);
    is_stopping_ = true;
    lock.unlock();
    frontends_->stop();
    stop_array();
    refresh();
  }
  const std::lock_guard no_commands(lifetime_mutex_);
  const std::lock_guard lock(state_mutex_);
  has_stopped_ = true;
  frontends_.reset();
  admin_.reset();
  pulse_.reset();
  array_.reset();
  require_clean_stop();
}

// Most of the cache is written back while clients are still served. Alerts wait in their spool.
void Daemon::hand_over() {
  std::unique_lock turn(command_mutex_);
  if (!array_) return require_clean_stop();
  has_handed_over_ = true;
  array_->flush();
  frontends_->hand_over();
  keep::begin_handing_over();
  stop_array();
  turn.unlock();
  control_->leave_to_heir();
  control_.reset();
  alerts_.finish({});
  const std::lock_guard lock(state_mutex_);
  has_stopped_ = true;
  array_->release_members();
  require_clean_stop();
}

// At a shutdown it is usual for LVM or the like to hold the device to the end.
void Daemon::warn_if_in_use() {
  if (!frontends_->is_device_in_use() || is_shutting_down()) return;
  const std::string& path = frontends_->block_device_path();
  note_dead_device(directories_, name_, path);
  warn("device_lost",
       fmt::format("{0} is stopping while {1} is mounted or otherwise in use, which will get I/O "
                   "errors. Unmount it, and mount it again after the start. To change a setting or "
                   "a version under a mount, use: gfraid reload {0}",
                   name_, path));
}

void Daemon::stop_array() {
  stop_error_ = array_->stop();
  if (stop_error_ == 0) Succession::note_clean_stop();
}

void Daemon::require_clean_stop() const {
  if (stop_error_ == 0) return;
  throw Error(
      "{0} has stopped, but not cleanly: {1}; writes that were not flushed may be lost; see: "
      "gfraid status {0}",
      name_, describe_errno(stop_error_));
}

// Writes the members' paths to the config. A failure is no reason to stop serving, since members
// are found by UUID. The write is tried again at the next call.
void Daemon::remember(const ArrayStatus& status) {
  if (status.checksums && !status.checksums->path.empty()) known_table_ = status.checksums->path;
  std::vector<KnownMember> members;
  for (const MemberStatus& member : status.members) {
    const auto old = std::ranges::find(known_, member.record.uuid, &KnownMember::uuid);
    if (!member.path.empty()) {
      members.push_back({member.record.uuid, member.path});
    } else if (old != known_.end()) {
      members.push_back(*old);
    }
  }
  if (std::ranges::is_permutation(members, known_) && config_problem_.empty()) return;
  known_ = std::move(members);
  try {
    config_file_.set_members(known_);
    config_problem_.clear();
  } catch (const std::runtime_error& error) {
    std::string problem =
        fmt::format("the config's list of members is out of date: {}", error.what());
    if (problem != config_problem_) log::warning("{}", problem);
    config_problem_ = std::move(problem);
  }
}

void Daemon::require_unused() {
  const std::lock_guard lock(state_mutex_);
  if (is_stopping_ || !frontends_ || !frontends_->is_device_in_use()) return;
  throw Error("{0} is mounted or otherwise in use; release it first, as with: umount {0}",
              frontends_->block_device_path());
}

}  // namespace gfraid
