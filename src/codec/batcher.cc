#include "codec/batcher.h"

#include <algorithm>
#include <utility>

#include "codec/threads.h"
#include "codec/transform.h"

namespace gfraid::codec {
namespace {

// Sleeping and waking for a launch can cost the host 100 us or more, so launches are large when
// there is a choice.
constexpr uint64_t kFullLaunchBytes = uint64_t{64} << 20;
// While a launch is in flight, a second needs at least this much input: each launch wakes several
// threads, which compete with the callers for cores.
constexpr uint64_t kMinBulkLaunchBytes = uint64_t{8} << 20;
constexpr uint64_t kMinUrgentLaunchBytes = uint64_t{2} << 20;

// Background batches that find the GPU idle are held until there is this much input, or for this
// long. Each wait is paid for with several times as much time in which the GPU had nothing to do.
constexpr uint64_t kHeldLaunchBytes = uint64_t{32} << 20;
constexpr Clock::duration kLongestHold = std::chrono::milliseconds(4);
constexpr Clock::duration kMostPatience = 4 * kLongestHold;
constexpr int kIdleTimePerHold = 4;

// The watchdog counts its own wake-ups rather than time, so that a process that was stopped or
// suspended for a while does not blame the GPU.
constexpr int kTicksPerDeadline = 4;

}  // namespace

Batcher::Batcher(std::shared_ptr<Device> device, CodecOptions options, Listener listener)
    : name_(device->name()),
      options_(std::move(options)),
      listener_(std::move(listener)),
      device_(std::move(device)) {}

void Batcher::start() {
  watchdog_ = start_thread("gfraid-gpu-dog", [this] { run_watchdog(); });
  for (int index = 0; index < Device::kWorkers; ++index) {
    workers_[index].thread = start_thread(
        "gfraid-gpu-lane", [self = shared_from_this(), index] { self->run_worker(index); });
  }
}

void Batcher::stop() {
  Lock lock(mutex_);
  stopping_ = true;
  for (Worker& worker : workers_) {
    if (worker.in_device) worker.thread.detach();
  }
  lock.unlock();
  wake_worker_.notify_all();
  wake_watchdog_.notify_one();
  for (Worker& worker : workers_) {
    if (worker.thread.joinable()) worker.thread.join();
  }
  if (watchdog_.joinable()) watchdog_.join();
}

bool Batcher::submit(Batch& batch, std::span<const Job> jobs, Load load, Urgency urgency) {
  Lock lock(mutex_);
  if (failure_ || !device_) return false;
  const bool was_due = launch_is_due();
  const bool begins_hold = urgency == Urgency::background && is_idle();
  if (begins_hold) hold_queue();
  queue_.push_back({&batch, jobs, load});
  queued_bytes_ += load.bytes;
  has_urgent_queued_ |= urgency == Urgency::urgent;
  if (urgency != Urgency::background || queued_bytes_ >= kHeldLaunchBytes) release_queue();
  const bool became_due = !was_due && launch_is_due();
  lock.unlock();
  if (became_due || begins_hold) wake_worker_.notify_one();
  return true;
}

std::shared_ptr<Device> Batcher::device() const {
  const Lock lock(mutex_);
  return device_;
}

std::shared_ptr<Device> Batcher::take_idle_device() {
  const Lock lock(mutex_);
  return is_idle() && !closed() ? std::exchange(device_, nullptr) : nullptr;
}

bool Batcher::give_device(std::shared_ptr<Device> device) {
  const Lock lock(mutex_);
  if (closed()) return false;
  device_ = std::move(device);
  return true;
}

void Batcher::report_failure(std::string reason) {
  const Lock lock(mutex_);
  if (!closed()) fail(std::move(reason));
}

CodecStatus Batcher::status() const {
  const Lock lock(mutex_);
  return {.gpu_active = !failure_,
          .gpu_name = name_,
          .fallback_reason = failure_.value_or(""),
          .gpu_bytes = gpu_bytes_,
          .cpu_bytes = redone_bytes_};
}

void Batcher::hold_queue() {
  const Clock::time_point now = Clock::now();
  patience_ = std::min(patience_ + (now - idle_since_) / kIdleTimePerHold, kMostPatience);
  const Clock::duration hold = std::min(patience_, kLongestHold);
  patience_ -= hold;
  held_until_ = now + hold;
}

void Batcher::release_queue() {
  if (!held_until_) return;
  patience_ += std::max(*held_until_ - Clock::now(), Clock::duration::zero());
  held_until_.reset();
}

// The more bytes are in flight, the longer the GPU stays busy, so the more may queue up first.
bool Batcher::launch_is_due() const {
  if (held_until_) return false;
  if (in_flight_bytes_ == 0) return !queue_.empty();
  const uint64_t least = has_urgent_queued_ ? kMinUrgentLaunchBytes : kMinBulkLaunchBytes;
  return queued_bytes_ >= std::clamp(in_flight_bytes_ / 2, least, kFullLaunchBytes);
}

void Batcher::wait_for_launch(Lock& lock) {
  while (!closed() && !launch_is_due()) {
    if (!held_until_) {
      wake_worker_.wait(lock);
    } else if (const Clock::time_point until = *held_until_; Clock::now() < until) {
      wake_worker_.wait_until(lock, until);
    } else {
      release_queue();
    }
  }
}

void Batcher::fail(std::string reason) {
  failure_ = std::move(reason);
  wake_worker_.notify_all();
  wake_watchdog_.notify_one();
}

void Batcher::run_worker(int index) {
  Worker& worker = workers_[index];
  Planner planner(options_.memory.data());
  Lock lock(mutex_);
  while (true) {
    wait_for_launch(lock);
    if (closed()) return;
    const Load load = take_batches(worker, planner);
    const Clock::time_point launched = Clock::now();
    if (!run_on_device(lock, index, planner)) return;
    finish_batches(lock, worker, load, launched);
  }
}

Load Batcher::take_batches(Worker& worker, Planner& planner) {
  planner.clear();
  Load load;
  for (; !queue_.empty() && load.bytes < kFullLaunchBytes; queue_.pop_front()) {
    const Entry& entry = queue_.front();
    if (load.sums + entry.load.sums > Device::kMaxSums) break;
    planner.add(entry.jobs);
    worker.batches.push_back(entry.batch);
    load += entry.load;
  }
  queued_bytes_ -= load.bytes;
  if (queue_.empty()) has_urgent_queued_ = false;
  in_flight_bytes_ += load.bytes;
  if (launch_is_due()) wake_worker_.notify_one();
  return load;
}

// False if the GPU has failed, in which case the watchdog takes over the worker's batches.
bool Batcher::run_on_device(Lock& lock, int index, const Planner& planner) {
  Worker& worker = workers_[index];
  worker.in_device = true;
  worker.age_ticks = 0;
  if (std::exchange(watchdog_parked_, false)) wake_watchdog_.notify_one();

  Device& device = *device_;  // It stays while a launch is in flight.
  lock.unlock();
  const uint32_t* sums = nullptr;
  std::optional<std::string> error;
  try {
    sums = device.run(index, planner.plans());
  } catch (const std::exception& exception) {
    error = exception.what();
  }
  lock.lock();

  worker.in_device = false;
  if (error && !failure_) fail(std::move(*error));
  if (failure_) return false;
  // Under the lock, since the batches are the watchdog's as soon as another worker fails.
  planner.deliver_sums(sums);
  return true;
}

void Batcher::finish_batches(Lock& lock, Worker& worker, Load load, Clock::time_point launched) {
  const std::vector<Batch*> batches = std::exchange(worker.batches, {});
  in_flight_bytes_ -= load.bytes;
  gpu_bytes_ += load.bytes;
  if (is_idle()) idle_since_ = Clock::now();
  if (launch_is_due()) wake_worker_.notify_one();

  lock.unlock();
  listener_(load, launched);
  for (Batch* batch : batches) batch->finished();
  lock.lock();
}

void Batcher::run_watchdog() {
  const auto tick = std::chrono::microseconds(options_.deadline) / kTicksPerDeadline;
  Lock lock(mutex_);
  while (true) {
    watchdog_parked_ = in_flight_bytes_ == 0;
    wake_watchdog_.wait(lock, [this] { return closed() || !watchdog_parked_; });
    if (wake_watchdog_.wait_for(lock, tick, [this] { return closed(); })) break;
    for (Worker& worker : workers_) {
      if (worker.in_device && ++worker.age_ticks > kTicksPerDeadline) {
        fail("the GPU did not answer within " + std::to_string(options_.deadline.count()) + " ms");
      }
    }
  }
  if (failure_) take_over(lock);
}

void Batcher::take_over(Lock& lock) {
  std::vector<Batch*> launched;
  for (Worker& worker : workers_) {
    launched.insert(launched.end(), worker.batches.begin(), worker.batches.end());
  }
  const std::deque<Entry> queued = std::exchange(queue_, {});
  const std::string reason = *failure_;
  lock.unlock();

  if (options_.on_gpu_lost) options_.on_gpu_lost(reason);
  for (Batch* batch : launched) {
    batch->replace_outputs();
    redo_on_cpu(*batch);
  }
  for (const Entry& entry : queued) redo_on_cpu(*entry.batch);
}

void Batcher::redo_on_cpu(Batch& batch) {
  const std::span<const Job> jobs = batch.jobs();
  check_jobs(jobs);
  run_with_isal(jobs);
  {
    const Lock lock(mutex_);
    redone_bytes_ += load_of(jobs).bytes;
  }
  batch.finished();
}

}  // namespace gfraid::codec
