// One executor's part of a DiskQueue. Other executors may use only add_to() and `next`.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "base/executor.h"
#include "disk/disk_queue.h"

namespace gfraid {

using Transfers = RecycledList<Transfer>;

// One request to the kernel, for one DiskIo or for several neighbours.
class Transfer final : public DiskRequest {
 public:
  using Waiter = std::reference_wrapper<PendingIo>;

  Transfer(DiskLane& lane, DiskIo request) : io(std::move(request)), lane_(lane) {}

  void completed(int result) override;

  DiskIo io;
  RecycledVector<Waiter> waiters;
  std::shared_ptr<DiskQueue> keeps_open;  // Set if there may be no waiter to keep the queue alive.
  Transfers::iterator place;
  Instant sent_at;
  int64_t sent_at_check = 0;
  int refusals = 0;  // How often the host lacked a thread or memory to start it.
  bool has_borrowed = false;
  bool is_probe = false;
  bool is_late = false;

 private:
  DiskLane& lane_;
};

class DiskLane final : private Executor::Timer {
 public:
  DiskLane(DiskQueue& queue, Executor& executor)
      : queue_(queue), executor_(executor), check_period_(queue.timing_.tick / 8) {}

  DiskLane* next = nullptr;

  const Executor& executor() const { return executor_; }
  void add_to(DiskCounts& counts) const;

  // Returns the transfer that will carry `io`, which cannot complete before the caller suspends.
  Transfer& add(DiskIo io);
  void probe(uint64_t offset);

 private:
  friend Transfer;
  static constexpr size_t kPriorities = 3;

  Transfers& waiting_list(Priority priority) { return waiting_[static_cast<size_t>(priority)]; }
  int& sent_count(Priority priority) { return sent_counts_[static_cast<size_t>(priority)]; }
  bool is_idle() const;

  void dispatch();
  bool find_place(Transfer& transfer);
  void send(Transfer& transfer);
  void give_back_place(Transfer& transfer);
  void completed(Transfer& transfer, int result);
  void try_later(Transfer& transfer);
  void record(const Transfer& transfer, Errno error);
  void finish(Transfer& transfer, Errno error);

  void start_timer();
  void expired() override;
  Duration wait_of(const Transfer& sent) const;
  Errno reason_to_abandon(const Transfer& transfer, bool is_sent) const;
  void release_waiters(Transfer& transfer, Errno error);

  DiskQueue& queue_;
  Executor& executor_;
  // Every executor reads the fields above, on the way to its own lane.
  alignas(128) std::array<Transfers, kPriorities> waiting_;
  Transfers sent_;  // The oldest first.
  std::array<int, kPriorities> sent_counts_{};
  int borrowed_ = 0;
  bool is_probing_ = false;
  bool is_pausing_ = false;  // Until the next check, because the host refused a request.

  // Waits are counted in timer checks, not read off the clock. So a process that was merely
  // suspended for a while does not find all its disks overdue when it resumes.
  const Duration check_period_;
  int64_t checks_ = 0;
  std::optional<Executor::TimerId> timer_;

  std::atomic<uint64_t> reads_ = 0;
  std::atomic<uint64_t> writes_ = 0;
  std::atomic<uint64_t> read_bytes_ = 0;
  std::atomic<uint64_t> written_bytes_ = 0;
  std::atomic<uint64_t> failures_ = 0;
  std::atomic<Duration> read_time_{};
  std::atomic<Duration> write_time_{};
  std::atomic<Duration> longest_wait_{};
  std::atomic<bool> is_busy_ = false;
  std::atomic<bool> is_starved_ = false;
};

}  // namespace gfraid
