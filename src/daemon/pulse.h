// How the supervisor tells a worker that hangs from one that waits for a disk: no reactor ever does
// the latter.
#pragma once

#include <future>
#include <span>
#include <thread>

#include "base/reactor.h"

namespace gfraid {

// For what a start or a stop does besides waiting for disks.
inline constexpr std::chrono::minutes kWorkAllowance{5};

// Promises the supervisor another sign of life within that time.
void promise_pulse(Duration within);

// While it lives, and every reactor answers, it keeps making that promise.
class Pulse {
 public:
  // Throws ThreadShortage.
  explicit Pulse(std::span<Reactor* const> reactors);
  ~Pulse();

 private:
  std::promise<void> ended_;
  std::thread thread_;
};

}  // namespace gfraid
