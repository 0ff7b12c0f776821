// The clock of the disks and of the guest, in a file that both processes map. It runs `slowdown`
// times slower than the host's, and can skip ahead. Only the disks' process sets it.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <limits>

namespace gfraid::modelled {

using Nanoseconds = int64_t;
inline constexpr Nanoseconds kNanosecondsPerSecond = 1'000'000'000;
inline constexpr Nanoseconds kNoAlarm = std::numeric_limits<Nanoseconds>::max();
// Ends the sleep of QEMU's main loop, and does nothing to any other process.
inline constexpr int kAlarmSignal = SIGURG;

inline Nanoseconds to_nanoseconds(const timespec& time) {
  return time.tv_sec * kNanosecondsPerSecond + time.tv_nsec;
}

inline timespec to_timespec(Nanoseconds time) {
  return {time / kNanosecondsPerSecond, time % kNanosecondsPerSecond};
}

class SharedClock {
 public:
  using HostClock = Nanoseconds (*)();

  Nanoseconds now(HostClock host) const {
    while (true) {
      const uint64_t version = version_;
      const Nanoseconds time = at(host());
      if (version % 2 == 0 && version == version_) return time;
    }
  }

  int64_t slowdown() const { return slowdown_; }

  void set_slowdown(int64_t factor, HostClock host) {
    ++version_;
    const Nanoseconds host_time = host();
    origin_ = at(host_time);
    host_origin_ = host_time;
    slowdown_ = factor;
    ++version_;
  }

  void skip(Nanoseconds span) { origin_ += span; }

  // QEMU's process, and the time until which its main loop sleeps.
  std::atomic<pid_t> guest_pid = 0;
  std::atomic<Nanoseconds> guest_alarm = kNoAlarm;

 private:
  Nanoseconds at(Nanoseconds host_time) const {
    return origin_ + (host_time - host_origin_) / slowdown_;
  }

  std::atomic<uint64_t> version_ = 0;  // Odd during a change of speed.
  std::atomic<Nanoseconds> origin_ = 0;
  std::atomic<Nanoseconds> host_origin_ = 0;
  std::atomic<int64_t> slowdown_ = 1;
};

}  // namespace gfraid::modelled
