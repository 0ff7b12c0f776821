// Merges batches into launches, and redoes them on the CPU if the GPU fails.
//
// Each worker is a thread that takes batches from one queue, runs them on the device, and finishes
// them. A watchdog thread, which never calls the device, redoes them on the CPU if that goes wrong.
//
// - A batch has one owner at a time: the queue, a worker, or, after a failure, the watchdog.
//   A worker that returns from the device after a failure leaves its batches alone.
// - The device sees only plans, which live as long as the worker's thread, even if that hangs.
// - An idle GPU gets a batch at once, and batches are merged while a launch is in flight. Only
//   background batches are held for others to join them, and for no more than a share of the time
//   that the GPU has stood idle. So a caller that waits for each result is hardly slowed.
// - With nothing in flight, no thread wakes.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "codec/device.h"
#include "codec/load.h"
#include "codec/planner.h"

namespace gfraid::codec {

class Batcher : public std::enable_shared_from_this<Batcher> {
 public:
  // Called after each successful launch, before its batches are finished.
  using Listener = std::function<void(Load load, Clock::time_point launched)>;

  // `device` works on `options.memory`.
  Batcher(std::shared_ptr<Device> device, CodecOptions options, Listener listener);

  void start();
  // Every batch must have finished. No callback is called afterwards.
  void stop();

  // `jobs` are the batch's, lie within the memory, are not empty, and have at most
  // Device::kMaxSums sums. False if the GPU is lost, or there is no device.
  bool submit(Batch& batch, std::span<const Job> jobs, Load load, Urgency urgency);

  std::shared_ptr<Device> device() const;
  // Returns nothing, and keeps the device, if a batch is unfinished or the GPU is lost.
  std::shared_ptr<Device> take_idle_device();
  // False if it is refused, because the batcher has stopped.
  bool give_device(std::shared_ptr<Device> device);
  // The GPU is lost, as if a launch had failed.
  void report_failure(std::string reason);

  // `cpu_bytes` counts only the batches that were redone after the GPU failed.
  CodecStatus status() const;

 private:
  struct Entry {
    Batch* batch;
    std::span<const Job> jobs;
    Load load;
  };

  struct Worker {
    std::thread thread;
    std::vector<Batch*> batches;
    bool in_device = false;
    int age_ticks = 0;
  };

  using Lock = std::unique_lock<std::mutex>;

  bool closed() const { return stopping_ || failure_; }
  bool is_idle() const { return queue_.empty() && in_flight_bytes_ == 0; }
  void hold_queue();
  void release_queue();
  bool launch_is_due() const;
  void wait_for_launch(Lock& lock);
  void fail(std::string reason);

  void run_worker(int index);
  Load take_batches(Worker& worker, Planner& planner);
  bool run_on_device(Lock& lock, int index, const Planner& planner);
  void finish_batches(Lock& lock, Worker& worker, Load load, Clock::time_point launched);

  void run_watchdog();
  void take_over(Lock& lock);
  void redo_on_cpu(Batch& batch);

  const std::string name_;
  const CodecOptions options_;
  const Listener listener_;
  std::thread watchdog_;

  mutable std::mutex mutex_;
  std::condition_variable wake_worker_;
  std::condition_variable wake_watchdog_;
  std::shared_ptr<Device> device_;
  std::array<Worker, Device::kWorkers> workers_;
  std::deque<Entry> queue_;
  uint64_t queued_bytes_ = 0;
  bool has_urgent_queued_ = false;
  std::optional<Clock::time_point> held_until_;  // No launch is due before this.
  Clock::duration patience_{};  // How long background batches may yet be held, in all.
  Clock::time_point idle_since_ = Clock::now();
  uint64_t in_flight_bytes_ = 0;
  uint64_t gpu_bytes_ = 0;
  uint64_t redone_bytes_ = 0;
  bool watchdog_parked_ = false;
  bool stopping_ = false;
  std::optional<std::string> failure_;
};

}  // namespace gfraid::codec
