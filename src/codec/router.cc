#include "codec/router.h"

#include <algorithm>
#include <utility>

namespace gfraid::codec {
namespace {

constexpr double kShareForRetrying = 0.02;
// A thread that took longer was preempted.
constexpr std::chrono::microseconds kLongestWakeUp{200};

// Behind a full link, the callers' cores may as well help. The shorter backlog nearly fills it, and
// suits callers that could together outrun it. One caller could not, and its core is better spared.
constexpr uint64_t kShortBacklogBytes = uint64_t{64} << 20;
constexpr uint64_t kLongBacklogBytes = uint64_t{256} << 20;
// A backlog of a few large batches is only a burst, and one of them would keep its caller for long.
constexpr uint64_t kShortBacklogBatches = 64;

// A smaller launch says more about the round trip than about the link.
constexpr uint64_t kTellingLaunchBytes = uint64_t{8} << 20;

// An urgent batch may take this many times as long on the GPU as on the CPU, where it would hold up
// the caller's other batches. For a caller with no others, the GPU soon overdraws its account. It
// is also fined for any time beyond this.
constexpr double kUrgentSlack = 3;

// An idle GPU takes about this long. A first round trip that took far longer met another process's
// work, which may well end.
constexpr std::chrono::microseconds kLongestFirstRoundTrip{75};

// The CPU is timed on the first batches, and then on one in so many, however well the GPU does.
constexpr uint64_t kTimingsAveraged = 8;
constexpr uint64_t kBatchesPerCpuTiming = 1024;

}  // namespace

Router::Router(Clock::duration round_trip, size_t callers)
    : ample_backlog_bytes_(
          std::max(kShortBacklogBytes, kLongBacklogBytes / std::max<size_t>(callers, 1))),
      round_trip_(std::min<Time>(round_trip, kLongestFirstRoundTrip)),
      wake_up_(round_trip_ / 2) {}

bool Router::choose_gpu(Load load, Urgency urgency, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (cpu_needs_timing() || !gpu_is_better(load, urgency)) {
    batches_since_cpu_timing_ = 0;
    return false;
  }
  ++batches_since_cpu_timing_;
  if (backlog_bytes_ == 0) {
    paid_until_ = now;
    woken_at_ = now;
    add_credit(-wake_up_);
  }
  if (urgency == Urgency::urgent && !urgent_due_) {
    urgent_due_ = now + std::chrono::duration_cast<Clock::duration>(kUrgentSlack * cpu_time(load));
  }
  backlog_bytes_ += load.bytes;
  return true;
}

bool Router::cpu_needs_timing() const {
  return cpu_timings_ < kTimingsAveraged || batches_since_cpu_timing_ >= kBatchesPerCpuTiming;
}

bool Router::gpu_is_better(Load load, Urgency urgency) const {
  const uint64_t most_bytes =
      std::clamp(kShortBacklogBatches * load.bytes, ample_backlog_bytes_, kLongBacklogBytes);
  if (is_overdrawn_ || backlog_bytes_ >= most_bytes) return false;
  // Waking the lane, and then the caller, takes about as long as a round trip.
  const Time transfer = gpu_per_byte_ * (backlog_bytes_ + load.bytes);
  const Time gpu_time = round_trip_ + std::max(round_trip_, transfer);
  return urgency == Urgency::bulk || gpu_time < kUrgentSlack * cpu_time(load);
}

void Router::cpu_coded(Load load, Clock::time_point began, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  Time per_step = Time(now - began) / load.steps;
  // A thread that was preempted, or met fresh pages, says little about the CPU.
  if (cpu_timings_ > 0) {
    per_step = std::min(per_step, 2 * cpu_per_step_);
    if (cpu_timings_ < kTimingsAveraged) cpu_per_step_ = std::min(cpu_per_step_, 2 * per_step);
  }
  cpu_per_step_ += (per_step - cpu_per_step_) / std::min(++cpu_timings_, kTimingsAveraged);

  // Callers that code side by side count once, since a trial may hold them all up.
  const Clock::time_point granted_from = std::max(granted_until_, began);
  granted_until_ = std::max(granted_until_, now);
  if (is_overdrawn_) add_credit((granted_until_ - granted_from) * kShareForRetrying);
}

void Router::gpu_coded(Load load, Clock::time_point launched, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  backlog_bytes_ -= load.bytes;
  const Clock::time_point paid_from = paid_until_;
  paid_until_ = std::max(paid_until_, now);
  const Clock::time_point due = std::exchange(urgent_due_, std::nullopt).value_or(now);
  const Time fine = std::max<Time>(now - due, Time::zero());
  add_credit(cpu_time(load) - (paid_until_ - paid_from) - fine);

  if (const auto woken_at = std::exchange(woken_at_, std::nullopt)) {
    wake_up_ +=
        (std::min<Time>(launched - *woken_at, kLongestWakeUp) - wake_up_) / kTimingsAveraged;
  }
  const Time elapsed = now - launched;
  round_trip_ = std::min(round_trip_, elapsed);
  if (load.bytes < kTellingLaunchBytes) return;
  const Time per_byte = elapsed / load.bytes;
  if (gpu_per_byte_ == Time::zero() || per_byte < gpu_per_byte_) gpu_per_byte_ = per_byte;
}

void Router::add_credit(Time amount) {
  credit_ = std::clamp(credit_ + amount, -kMaxDebt, kMaxCredit);
  is_overdrawn_ = credit_ < (is_overdrawn_ ? Time::zero() : -kOverdraft);
}

}  // namespace gfraid::codec
