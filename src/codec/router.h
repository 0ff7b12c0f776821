// Chooses the backend for each batch under Backend::automatic.
//
// Whether the GPU is faster depends on what cannot be known in advance: how many batches the
// callers keep in flight, whether their data is in cache, who else is using the GPU. So the router
// measures the time that the GPU saves: what its batches would have taken on one core, minus the
// time during which it was busy.
//
// - Callers of bulk work that leave the GPU idle are not held up by it. So idle time excuses as
//   much busy time, and what is left to pay is the time that a launch takes from the cores.
// - The GPU is paused once it has lost more time than kTrialAllowance. The allowance lets a queue
//   form first, since a single batch is seldom faster on the GPU.
// - While it is paused, a small share of the CPU's coding time is added to the time saved. At zero
//   the GPU gets another trial, so failed trials cost no more than that share.
// - On a GPU that another program is using, the Guest must agree too, and nothing is excused.
//
// Thread-safe. It reads no clock: callers pass the time in.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>

#include "codec/guest.h"
#include "codec/load.h"

namespace gfraid::codec {

class Router {
 public:
  // A core codes less than this in about the time it takes to wake another thread.
  static constexpr uint64_t kSmallBytes = uint64_t{128} << 10;
  // Background batches share their launches, so they need only repay the cost of being queued.
  static constexpr uint64_t kSmallBackgroundBytes = uint64_t{32} << 10;

  static bool is_small(Load load, Urgency urgency) {
    return load.bytes < (urgency == Urgency::background ? kSmallBackgroundBytes : kSmallBytes);
  }

  // `round_trip` is the duration of an empty launch. `callers` is as in CodecOptions.
  Router(Clock::duration round_trip, size_t callers);

  // True if the batch is to go to the GPU. Callers code small ones on the CPU without asking.
  bool choose_gpu(Load load, Urgency urgency, Clock::time_point now);

  // Report work that has finished. Every byte that was sent to the GPU is reported once.
  void cpu_coded(Load load, Clock::time_point began, Clock::time_point now);
  void gpu_coded(Load load, Clock::time_point launched, Clock::time_point now);
  // The GPU was chosen, and refused the batch.
  void gpu_refused(Load load, Clock::time_point now);

  // The result of Device::answers_promptly().
  void note_probe(bool was_prompt);

 private:
  using Time = std::chrono::duration<double, std::micro>;

  static constexpr Time kTrialAllowance{1'000};
  static constexpr Time kMaxTimeSaved{10'000};
  static constexpr Time kMaxTimeLost{20'000};
  static constexpr Time kMaxIdleCredit{50'000};

  bool gpu_is_better(Load load, Urgency urgency) const;
  bool guest_agrees(Urgency urgency, Clock::time_point now) const;
  void count_idle_time(Clock::time_point now);
  void end_backlog(Load load, Clock::time_point now);
  bool cpu_needs_timing() const;
  Time cpu_time(Load load) const { return cpu_per_op_ * load.cpu_ops; }
  void add_time_saved(Time amount);

  // The limit on the GPU's backlog when batches are small. Large ones may raise it.
  const uint64_t backlog_limit_bytes_;

  std::mutex mutex_;
  Guest guest_;
  Time time_saved_{};
  Time idle_credit_{};  // Idle time that has not yet excused any busy time.
  bool is_gpu_paused_ = false;
  Clock::time_point gpu_counted_until_;  // The GPU's time has been counted up to here.
  Clock::time_point cpu_counted_until_;  // The CPU's coding time has been counted up to here.

  Time cpu_per_op_{};  // A moving average.
  uint64_t cpu_timings_ = 0;
  uint64_t batches_since_cpu_timing_ = 0;

  Time round_trip_;      // The shortest launch seen.
  Time gpu_per_byte_{};  // The best seen in a large launch; zero before the first.
  // How long a sleeping worker takes to wake: a moving average. It also serves as the estimate of
  // the caller's wake-up after the launch, which cannot be timed here.
  Time wake_up_;
  uint64_t backlog_bytes_ = 0;  // Sent to the GPU, and not yet finished.
  // When the idle GPU was given a batch. Cleared when the next launch ends.
  std::optional<Clock::time_point> woken_at_;
  // When the first urgent batch sent since the last launch ended should be finished.
  std::optional<Clock::time_point> urgent_due_;
};

}  // namespace gfraid::codec
