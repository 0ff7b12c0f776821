#include "timekeeper.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <new>

#include "base/error.h"
#include "base/file_descriptor.h"

namespace gfraid::modelled {
namespace {

// In the host's time.
constexpr double kLongestSleepSeconds = 0.5;
constexpr double kGuestCheckSeconds = 150e-6;

Nanoseconds host_now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return to_nanoseconds(time);
}

Seconds to_seconds(Nanoseconds time) { return static_cast<double>(time) / kNanosecondsPerSecond; }

Nanoseconds round_up_to_nanoseconds(double seconds) {
  return static_cast<Nanoseconds>(std::ceil(seconds * kNanosecondsPerSecond));
}

SharedClock* make_clock(const std::filesystem::path& path) {
  const FileDescriptor file(path.empty()
                                ? memfd_create("clock", MFD_CLOEXEC)
                                : open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  void* memory = MAP_FAILED;
  if (file.get() >= 0 && ftruncate(file.get(), sizeof(SharedClock)) == 0) {
    memory = mmap(nullptr, sizeof(SharedClock), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  }
  if (memory == MAP_FAILED) {
    throw Error("cannot make the clock {}: {}", path.string(), describe_errno(errno));
  }
  return new (memory) SharedClock;
}

}  // namespace

Timekeeper::Timekeeper(const std::filesystem::path& file)
    : clock_(make_clock(file)), start_(clock_->now(host_now)) {}

Timekeeper::~Timekeeper() { munmap(clock_, sizeof(SharedClock)); }

Seconds Timekeeper::now() const { return to_seconds(clock_->now(host_now) - start_); }

Seconds Timekeeper::skipped() const { return to_seconds(skipped_); }

void Timekeeper::set_slowdown(int64_t factor) { clock_->set_slowdown(factor, host_now); }

timespec Timekeeper::sleep_before(Seconds event) const {
  const double until_event = (event - now()) * static_cast<double>(clock_->slowdown());
  const double longest = has_slowed_guest() ? kGuestCheckSeconds : kLongestSleepSeconds;
  return to_timespec(round_up_to_nanoseconds(std::clamp(until_event, 0.0, longest)));
}

bool Timekeeper::may_skip() { return has_slowed_guest() && guest_.is_asleep(clock_->guest_pid); }

bool Timekeeper::skip_towards(Seconds event) {
  const Nanoseconds alarm = clock_->guest_alarm;
  const Nanoseconds target =
      event == kNever ? alarm : std::min(alarm, start_ + round_up_to_nanoseconds(event));
  if (target == kNoAlarm) return false;
  const Nanoseconds span = std::max<Nanoseconds>(0, target - clock_->now(host_now));
  clock_->skip(span);
  skipped_ += span;
  if (target < alarm) return true;
  kill(clock_->guest_pid, kAlarmSignal);
  return false;
}

}  // namespace gfraid::modelled
