#include "codec/router.h"

#include <algorithm>
#include <utility>

namespace gfraid::codec {
namespace {

// The share of the CPU's coding time that may be spent on trials of a paused GPU.
constexpr double kTrialShare = 0.02;
// What a launch takes from the cores: the call itself, and the threads that sleep and wake for it.
constexpr std::chrono::microseconds kCoreTimePerLaunch{150};
// Samples of the wake-up time are capped at this: a thread that took longer was preempted.
constexpr std::chrono::microseconds kLongestWakeUp{200};

// Once the GPU's backlog reaches a limit, PCIe is saturated and callers code on their own cores.
// The short limit nearly saturates it, and suits many callers, which together can outrun the GPU.
// A single caller cannot, so it gets the long limit, which leaves its core free for other work.
constexpr uint64_t kShortBacklogBytes = uint64_t{64} << 20;
constexpr uint64_t kLongBacklogBytes = uint64_t{256} << 20;
// The limit is raised to hold this many batches. A few large ones are only a burst, and coding one
// of them on the CPU would block its caller for a long time.
constexpr uint64_t kShortBacklogBatches = 64;

// The duration of a smaller launch reflects latency more than bandwidth.
constexpr uint64_t kMinBandwidthSampleBytes = uint64_t{8} << 20;

// An urgent batch may take this many times as long on the GPU as on the CPU, because on the CPU it
// would delay the caller's other batches. If the caller has no others, the GPU loses time and is
// soon paused. Any delay beyond this factor is counted against the GPU again, as a penalty.
constexpr double kUrgentSlack = 3;

// An idle GPU's round trip takes about this long. The one measured at start is capped at this,
// since it may have waited for another process that will not stay on the GPU.
constexpr std::chrono::microseconds kLongestFirstRoundTrip{75};

// To keep the CPU's timing current, the first kTimingsAveraged batches run on the CPU, and then one
// after every kBatchesPerCpuTiming, however well the GPU does.
constexpr uint64_t kTimingsAveraged = 8;
constexpr uint64_t kBatchesPerCpuTiming = 1024;

}  // namespace

Router::Router(Clock::duration round_trip, size_t callers)
    : backlog_limit_bytes_(
          std::max(kShortBacklogBytes, kLongBacklogBytes / std::max<size_t>(callers, 1))),
      guest_(callers),
      round_trip_(std::min<Time>(round_trip, kLongestFirstRoundTrip)),
      wake_up_(round_trip_ / 2) {}

bool Router::choose_gpu(Load load, Urgency urgency, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (backlog_bytes_ == 0) count_idle_time(now);
  guest_.note_work(std::chrono::duration_cast<Clock::duration>(cpu_time(load)), now);
  if (cpu_needs_timing() || !gpu_is_better(load, urgency) || !guest_agrees(urgency, now)) {
    batches_since_cpu_timing_ = 0;
    return false;
  }
  ++batches_since_cpu_timing_;
  // The wait of a background batch is no measure of a worker's wake-up, since it may be held.
  if (backlog_bytes_ == 0 && urgency != Urgency::background) woken_at_ = now;
  if (urgency == Urgency::urgent || guest_.gpu_is_shared()) idle_credit_ = {};
  if (guest_.gpu_is_shared()) guest_.note_sent(load.bytes, now);
  if (urgency == Urgency::urgent && !urgent_due_) {
    urgent_due_ = now + std::chrono::duration_cast<Clock::duration>(kUrgentSlack * cpu_time(load));
  }
  backlog_bytes_ += load.bytes;
  return true;
}

bool Router::guest_agrees(Urgency urgency, Clock::time_point now) const {
  return !guest_.gpu_is_shared() || (urgency != Urgency::urgent && guest_.may_send(now));
}

// Time in which the CPU coded is not idle: a caller that waits for every result spends it so.
void Router::count_idle_time(Clock::time_point now) {
  const Time idle = now - std::max(gpu_counted_until_, cpu_counted_until_);
  idle_credit_ = std::min(idle_credit_ + std::max(idle, Time::zero()), kMaxIdleCredit);
  gpu_counted_until_ = std::max(gpu_counted_until_, now);
}

void Router::end_backlog(Load load, Clock::time_point now) {
  backlog_bytes_ -= load.bytes;
  if (backlog_bytes_ == 0) guest_.end_turn(now);
}

bool Router::cpu_needs_timing() const {
  return cpu_timings_ < kTimingsAveraged || batches_since_cpu_timing_ >= kBatchesPerCpuTiming;
}

bool Router::gpu_is_better(Load load, Urgency urgency) const {
  const uint64_t limit_bytes =
      std::clamp(kShortBacklogBatches * load.bytes, backlog_limit_bytes_, kLongBacklogBytes);
  if (is_gpu_paused_ || backlog_bytes_ >= limit_bytes) return false;
  // Waking the worker, and then the caller, takes about as long as a round trip.
  const Time transfer = gpu_per_byte_ * (backlog_bytes_ + load.bytes);
  const Time gpu_time = round_trip_ + std::max(round_trip_, transfer);
  return urgency != Urgency::urgent || gpu_time < kUrgentSlack * cpu_time(load);
}

void Router::cpu_coded(Load load, Clock::time_point began, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  Time per_op = Time(now - began) / load.cpu_ops;
  // Limit the weight of outliers, which come from preemption and page faults.
  if (cpu_timings_ > 0) {
    per_op = std::min(per_op, 2 * cpu_per_op_);
    if (cpu_timings_ < kTimingsAveraged) cpu_per_op_ = std::min(cpu_per_op_, 2 * per_op);
  }
  cpu_per_op_ += (per_op - cpu_per_op_) / std::min(++cpu_timings_, kTimingsAveraged);

  // Time in which several callers code at once is counted once, since a trial may delay them all.
  const Clock::time_point counted_from = std::max(cpu_counted_until_, began);
  cpu_counted_until_ = std::max(cpu_counted_until_, now);
  if (is_gpu_paused_) add_time_saved((cpu_counted_until_ - counted_from) * kTrialShare);
}

void Router::gpu_coded(Load load, Clock::time_point launched, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  end_backlog(load, now);
  const Clock::time_point counted_from = gpu_counted_until_;
  gpu_counted_until_ = std::max(gpu_counted_until_, now);
  const Clock::time_point due = std::exchange(urgent_due_, std::nullopt).value_or(now);
  const Time lateness_penalty = std::max<Time>(now - due, Time::zero());
  const Time busy = gpu_counted_until_ - counted_from;
  const Time excused = std::min(busy, idle_credit_);
  idle_credit_ -= excused;
  const Time cost = std::max<Time>(busy - excused, kCoreTimePerLaunch);
  add_time_saved(cpu_time(load) - cost - lateness_penalty);

  if (const auto woken_at = std::exchange(woken_at_, std::nullopt)) {
    add_time_saved(-wake_up_);
    wake_up_ +=
        (std::min<Time>(launched - *woken_at, kLongestWakeUp) - wake_up_) / kTimingsAveraged;
  }
  const Time elapsed = now - launched;
  round_trip_ = std::min(round_trip_, elapsed);
  if (load.bytes < kMinBandwidthSampleBytes) return;
  const Time per_byte = elapsed / load.bytes;
  if (gpu_per_byte_ == Time::zero() || per_byte < gpu_per_byte_) gpu_per_byte_ = per_byte;
}

void Router::gpu_refused(Load load, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  end_backlog(load, now);
  woken_at_.reset();
  urgent_due_.reset();
}

void Router::note_probe(bool was_prompt) {
  const std::lock_guard lock(mutex_);
  guest_.note_probe(was_prompt);
}

void Router::add_time_saved(Time amount) {
  time_saved_ = std::clamp(time_saved_ + amount, -kMaxTimeLost, kMaxTimeSaved);
  is_gpu_paused_ = time_saved_ < (is_gpu_paused_ ? Time::zero() : -kTrialAllowance);
}

}  // namespace gfraid::codec
