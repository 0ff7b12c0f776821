#include "codec/router.h"

#include <algorithm>
#include <utility>

namespace gfraid::codec {
namespace {

constexpr double kShareForRetrying = 0.02;
constexpr std::chrono::microseconds kLongestWakeUp{
    200};  // A thread that took longer was preempted.

// The CPU is timed on the first batches, and then on one in so many, however well the GPU does.
constexpr uint64_t kTimingsAveraged = 8;
constexpr uint64_t kBatchesPerCpuTiming = 1024;

}  // namespace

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
  backlog_bytes_ += load.bytes;
  return true;
}

bool Router::cpu_needs_timing() const {
  return cpu_timings_ < kTimingsAveraged || batches_since_cpu_timing_ >= kBatchesPerCpuTiming;
}

bool Router::gpu_is_better(Load load, Urgency urgency) const {
  if (credit_ <= Time::zero() || backlog_bytes_ >= kMaxBacklogBytes) return false;
  const Time gpu_time = 2 * wake_up_ + round_trip_ + gpu_per_byte_ * (backlog_bytes_ + load.bytes);
  return urgency == Urgency::bulk || gpu_time < cpu_time(load);
}

void Router::cpu_coded(Load load, Clock::duration elapsed) {
  const std::lock_guard lock(mutex_);
  Time per_step = Time(elapsed) / load.steps;
  // A thread that was preempted, or met fresh pages, says little about the CPU.
  if (cpu_timings_ > 0) {
    per_step = std::min(per_step, 2 * cpu_per_step_);
    if (cpu_timings_ < kTimingsAveraged) cpu_per_step_ = std::min(cpu_per_step_, 2 * per_step);
  }
  cpu_per_step_ += (per_step - cpu_per_step_) / std::min(++cpu_timings_, kTimingsAveraged);
  add_credit(cpu_time(load) * kShareForRetrying);
}

void Router::gpu_coded(Load load, Clock::time_point launched, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  backlog_bytes_ -= load.bytes;
  const Clock::time_point paid_from = paid_until_;
  paid_until_ = std::max(paid_until_, now);
  add_credit(cpu_time(load) - (paid_until_ - paid_from));

  if (const auto woken_at = std::exchange(woken_at_, std::nullopt)) {
    wake_up_ +=
        (std::min<Time>(launched - *woken_at, kLongestWakeUp) - wake_up_) / kTimingsAveraged;
  }
  const Time elapsed = now - launched;
  round_trip_ = std::min(round_trip_, elapsed);
  const Time per_byte = elapsed / load.bytes;
  if (gpu_per_byte_ == Time::zero() || per_byte < gpu_per_byte_) gpu_per_byte_ = per_byte;
}

void Router::add_credit(Time amount) {
  credit_ = std::clamp(credit_ + amount, -kMaxDebt, kMaxCredit);
}

}  // namespace gfraid::codec
