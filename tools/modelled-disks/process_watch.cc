#include "process_watch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <string_view>

#include "base/file_descriptor.h"
#include "shared_clock.h"

namespace gfraid::modelled {
namespace {

// A thread's stat begins "PID (NAME) STATE". One in state D waits for the host's memory or storage,
// and so has work to do. Only the workers of io_uring wait in that state for the modelled disks.
bool is_busy(const std::filesystem::path& thread) {
  const FileDescriptor file(open((thread / "stat").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 64> start{};
  const ssize_t length = read(file.get(), start.data(), start.size());
  const std::string_view text(start.data(), length > 0 ? length : 0);
  const auto has = [text](std::string_view part) { return text.find(part) != text.npos; };
  return has(") R") || (has(") D") && !has("(iou-wrk"));
}

std::optional<Nanoseconds> processor_time(pid_t pid) {
  clockid_t id{};
  timespec time{};
  if (clock_getcpuclockid(pid, &id) != 0 || clock_gettime(id, &time) != 0) return std::nullopt;
  return to_nanoseconds(time);
}

}  // namespace

bool ProcessWatch::is_asleep(pid_t pid) {
  if (!last_busy_.empty() && is_busy(last_busy_)) return false;
  const std::optional<Nanoseconds> before = processor_time(pid);
  std::error_code error;
  for (std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", pid), error), end;
       !error && thread != end; thread.increment(error)) {
    if (!is_busy(thread->path())) continue;
    last_busy_ = thread->path();
    return false;
  }
  // A thread may have woken one that had been looked at, and gone to sleep before its own turn.
  return !error && before && before == processor_time(pid);
}

}  // namespace gfraid::modelled
