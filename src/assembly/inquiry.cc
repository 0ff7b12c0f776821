#include "assembly/inquiry.h"

#include <map>
#include <mutex>

#include "base/text.h"
#include "base/threads.h"

namespace gfraid {
namespace {

constexpr std::chrono::milliseconds kLookupLimit{500};
// How long to keep trying for a thread. Other inquiries free theirs as they end.
constexpr std::chrono::seconds kThreadPatience{5};

struct OpenQuestions {
  std::mutex mutex;
  std::map<Question, Instant> asked_at;
};

// Never destroyed, since an answer may come while the process exits.
OpenQuestions& open_questions() {
  static auto* const questions = new OpenQuestions;
  return *questions;
}

void close_question(const Question& question) {
  const std::lock_guard lock(open_questions().mutex);
  open_questions().asked_at.erase(question);
}

using FileStatus = std::optional<struct stat>;

FileStatus stat_path(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? FileStatus(status) : std::nullopt;
}

std::optional<FileStatus> stat_promptly(const std::string& path) {
  const bool is_in_memory = path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
  if (is_in_memory) return stat_path(path);
  return ask_within<FileStatus>(kLookupLimit, {path}, [path] { return stat_path(path); });
}

}  // namespace

bool Question::is_open() const {
  const std::lock_guard lock(open_questions().mutex);
  return open_questions().asked_at.contains(*this);
}

void InquiryBase::try_to_begin(const std::function<void(Ticket)>& begin) {
  const Instant now = std::chrono::steady_clock::now();
  {
    const std::lock_guard lock(open_questions().mutex);
    const auto [entry, is_new] = open_questions().asked_at.try_emplace(question_, now);
    asked_at_ = entry->second;
    if (!is_new) return;
  }
  try {
    begin(Ticket(nullptr, [question = question_](void*) { close_question(question); }));
    has_begun_ = true;
  } catch (const ThreadShortage&) {
    if (!short_of_threads_since_) short_of_threads_since_ = now;
    if (now - *short_of_threads_since_ > kThreadPatience) throw;
  }
}

std::optional<struct stat> look_up(const std::string& path) {
  return stat_promptly(path).value_or(std::nullopt);
}

bool can_look_up(const std::string& path) { return stat_promptly(path).has_value(); }

std::string describe_silence(const std::string& path, Duration waited) {
  return fmt::format(
      "{} has not answered for {}; it hangs, or is still spinning up; check it and its cable", path,
      format_duration(std::chrono::round<std::chrono::seconds>(waited)));
}

}  // namespace gfraid
