// How long an array waits for what. Most times are counted in ticks, which the simulator shortens.
#pragma once

#include <chrono>

#include "base/executor.h"

namespace gfraid {

inline constexpr Duration kDefaultIoDeadline = std::chrono::seconds(60);

struct Timing {
  // For one request, from when the kernel has it.
  Duration io_deadline = kDefaultIoDeadline;
  // How long clients wait for members that the array cannot do without, before it halts.
  Duration stall_timeout = std::chrono::minutes(10);
  // Idle cached writes go to the members, and the log is checkpointed, after one or two ticks.
  Duration tick = std::chrono::seconds(1);

  // How often the members' health is polled.
  Duration poll_period() const { return tick / 4; }
  // How long work that could do without an unreadable member still waits for it.
  Duration short_glitch() const { return 5 * tick; }
  // How long a block must stay unreadable before it may be given up.
  Duration loss_wait() const { return 60 * tick; }
};

}  // namespace gfraid
