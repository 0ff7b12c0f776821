// How to behave on a GPU that another program is using.
//
// A GPU serves one process at a time, in slices of about 2 ms. So however little of it the codec's
// kernel needs, the other program stands still while that runs, and every launch costs it two
// switches. A guest therefore codes on the CPU while that keeps up. Otherwise it takes *turns*: it
// sends much at once, and then stays away for several times as long as that took.
//
// Not thread-safe. It reads no clock: callers pass the time in.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <optional>

#include "codec/load.h"

namespace gfraid::codec {

class Guest {
 public:
  static constexpr uint64_t kTurnBytes = uint64_t{128} << 20;

  // `callers` is as in CodecOptions.
  explicit Guest(size_t callers) : callers_(std::max<int64_t>(static_cast<int64_t>(callers), 1)) {}

  // The result of Device::answers_promptly().
  void note_probe(bool was_prompt);
  bool gpu_is_shared() const { return gpu_is_shared_; }

  // For every batch, wherever it then runs. `cpu_time` is what it would take on one core.
  void note_work(Clock::duration cpu_time, Clock::time_point now);

  // Whether a batch may go to the shared GPU now. If it does, call note_sent().
  bool may_send(Clock::time_point now) const;
  void note_sent(uint64_t bytes, Clock::time_point now);
  // All that was sent has finished.
  void end_turn(Clock::time_point now);

 private:
  const int64_t callers_;

  std::bitset<16> late_probes_;  // The latest is the lowest.
  bool gpu_is_shared_ = false;

  Clock::time_point period_began_;
  Clock::duration work_in_period_{};
  bool cpu_keeps_up_ = true;  // In the last whole period.

  std::optional<Clock::time_point> turn_began_;
  uint64_t bytes_in_turn_ = 0;
  Clock::time_point next_turn_;
};

}  // namespace gfraid::codec
