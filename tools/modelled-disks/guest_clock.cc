// Preloaded into QEMU, gives it the SharedClock in the file $MODELLED_CLOCK as its monotonic clock.
// So the guest's timers keep pace with the disks, and its programs measure modelled time.
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "shared_clock.h"

namespace gfraid::modelled {
namespace {

// Keeps a slowed timeout from overflowing. QEMU takes an early return for a spurious wake-up.
constexpr Nanoseconds kLongestSleep = 3600 * kNanosecondsPerSecond;

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

int host_clock_gettime(clockid_t id, timespec* time) {
  static auto* const function = original<int(clockid_t, timespec*)>("clock_gettime");
  return function(id, time);
}

int host_ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  static auto* const function =
      original<int(pollfd*, nfds_t, const timespec*, const sigset_t*)>("ppoll");
  return function(fds, count, timeout, mask);
}

Nanoseconds host_time() {
  timespec time{};
  host_clock_gettime(CLOCK_MONOTONIC, &time);
  return to_nanoseconds(time);
}

SharedClock* attach() {
  const char* path = std::getenv("MODELLED_CLOCK");
  const int fd = open(path != nullptr ? path : "", O_RDWR | O_CLOEXEC);
  void* memory = mmap(nullptr, sizeof(SharedClock), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) {
    std::fputs("MODELLED_CLOCK must name the file that modelled-disks has as --clock\n", stderr);
    std::_Exit(EXIT_FAILURE);
  }
  close(fd);
  std::signal(kAlarmSignal, [](int) {});
  auto* clock = static_cast<SharedClock*>(memory);
  clock->guest_pid = getpid();
  return clock;
}

SharedClock& shared_clock() {
  static SharedClock* const clock = attach();
  return *clock;
}

int read_clock(clockid_t id, timespec* time) {
  if (id != CLOCK_MONOTONIC) return host_clock_gettime(id, time);
  *time = to_timespec(shared_clock().now(host_time));
  return 0;
}

// All of the guest's timers are timeouts of QEMU's main loop.
int sleep_in_poll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  if (timeout == nullptr || gettid() != getpid()) return host_ppoll(fds, count, timeout, mask);
  SharedClock& clock = shared_clock();
  const Nanoseconds span = std::min(to_nanoseconds(*timeout), kLongestSleep);
  const timespec slowed = to_timespec(span * clock.slowdown());
  clock.guest_alarm = clock.now(host_time) + span;
  const int result = host_ppoll(fds, count, &slowed, mask);
  clock.guest_alarm = kNoAlarm;
  return result;
}

}  // namespace
}  // namespace gfraid::modelled

extern "C" int clock_gettime(clockid_t id, timespec* time) noexcept {
  return gfraid::modelled::read_clock(id, time);
}

extern "C" int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  return gfraid::modelled::sleep_in_poll(fds, count, timeout, mask);
}
