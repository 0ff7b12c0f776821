// Chooses the backend for each batch under Backend::automatic.
//
// Whether the GPU is faster depends on what cannot be known in advance: how many batches the
// callers keep in flight, whether their data is in cache, who else is using the GPU. So the router
// keeps an account. The GPU earns the time that its work would have taken one core, pays for the
// time during which it had any work, and gets batches until it has overdrawn the account. It is
// then granted a small share of the time during which the CPU codes, and is tried again once its
// debt is paid, so trying costs no more than that share. The overdraft lets a trial last until a
// queue has formed: a first batch alone seldom pays.
//
// Thread-safe. It reads no clock.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>

#include "codec/load.h"

namespace gfraid::codec {

class Router {
 public:
  // A core codes less than this in about the time it takes to wake another thread.
  static constexpr uint64_t kSmallBytes = uint64_t{128} << 10;

  // `round_trip` is the time of a launch that does nothing. `callers` is as in CodecOptions.
  Router(Clock::duration round_trip, size_t callers);

  // True if the batch is to go to the GPU. Small batches need not be asked about.
  bool choose_gpu(Load load, Urgency urgency, Clock::time_point now);

  void cpu_coded(Load load, Clock::time_point began, Clock::time_point now);
  void gpu_coded(Load load, Clock::time_point launched, Clock::time_point now);

 private:
  using Time = std::chrono::duration<double, std::micro>;

  static constexpr Time kOverdraft{1'000};
  static constexpr Time kMaxCredit{10'000};
  static constexpr Time kMaxDebt{20'000};

  bool gpu_is_better(Load load, Urgency urgency) const;
  bool cpu_needs_timing() const;
  Time cpu_time(Load load) const { return cpu_per_step_ * load.steps; }
  void add_credit(Time amount);

  const uint64_t ample_backlog_bytes_;

  std::mutex mutex_;
  Time credit_{};
  bool is_overdrawn_ = false;
  Clock::time_point granted_until_;

  Time cpu_per_step_{};  // A moving average.
  uint64_t cpu_timings_ = 0;
  uint64_t batches_since_cpu_timing_ = 0;

  Time round_trip_;      // The best seen,
  Time gpu_per_byte_{};  // and likewise; zero until one is.
  // How long a sleeping lane takes to start: a moving average. The caller's own wake-up at the end
  // cannot be timed here, and is taken to be as long.
  Time wake_up_;
  uint64_t backlog_bytes_ = 0;
  std::optional<Clock::time_point> woken_at_;    // Set until a busy period's first launch ends.
  std::optional<Clock::time_point> urgent_due_;  // Of the first urgent batch since a launch ended.
  Clock::time_point paid_until_;
};

}  // namespace gfraid::codec
