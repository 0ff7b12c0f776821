// The one way in to a disk. It bounds the requests in the kernel, sends the most urgent first,
// merges adjacent requests that are waiting, and tracks the disk's health.
//
// Any executor may use it. Each has a lane of its own, so a request takes no lock and changes no
// thread. The lanes share only a count of the places in the kernel that they have borrowed.
//
// A request that is abandoned keeps the queue, and so the disk, open until the kernel lets go of
// it. Nobody can then put that disk to new use while an old write may still land on it.
#pragma once

#include <atomic>
#include <coroutine>
#include <memory>

#include "disk/disk.h"
#include "disk/disk_io.h"
#include "disk/health.h"
#include "disk/timing.h"

namespace gfraid {

class DiskLane;
class Transfer;

// A DiskIo in flight. It must be awaited at once, which yields an Errno.
class [[nodiscard]] PendingIo {
 public:
  explicit PendingIo(Errno result = 0) : error_(result) {}  // One that has ended already.
  explicit PendingIo(Transfer& transfer) : transfer_(&transfer) {}

  bool await_ready() const { return transfer_ == nullptr; }
  void await_suspend(std::coroutine_handle<> self);
  Errno await_resume() const { return error_; }

 private:
  friend DiskLane;

  Transfer* transfer_ = nullptr;
  std::coroutine_handle<> coroutine_;
  Errno error_ = 0;
};

// What becomes of a request that passes its deadline.
enum class WhenOverdue {
  give_up,  // It ends with kOverdue.
  report,   // It shows in counts(), and waits until the watchdog has the queue closed.
};

class DiskQueue : public std::enable_shared_from_this<DiskQueue> {
 public:
  DiskQueue(std::shared_ptr<Disk> disk, const Timing& timing, WhenOverdue when_overdue);
  DiskQueue(const DiskQueue&) = delete;
  ~DiskQueue();

  const std::shared_ptr<Disk>& disk() const { return disk_; }
  Health& health() { return health_; }
  DiskCounts counts() const;

  // Transfers every byte, or fails. The caller keeps the queue alive while it waits.
  PendingIo submit(DiskIo io);
  // Starts a read of one block that nobody waits for, unless this lane's last probe is still in
  // flight. The outcome shows in counts() and health().
  void probe(uint64_t offset);
  // New requests fail with kAbandoned at once, and pending ones within an eighth of a tick.
  void close() { is_closed_ = true; }

 private:
  friend DiskLane;
  friend PendingIo perform(std::shared_ptr<Disk> disk, DiskIo io, Duration deadline);

  DiskLane& own_lane();

  const std::shared_ptr<Disk> disk_;
  const Timing timing_;
  const WhenOverdue when_overdue_;
  Health health_;
  std::atomic<DiskLane*> lanes_ = nullptr;  // A list that only grows.
  std::atomic<int> lane_count_ = 0;
  std::atomic<bool> is_closed_ = false;
  alignas(64) std::atomic<int> borrowed_places_ = 0;
};

// One request through a queue of its own, for a disk that is not in service.
PendingIo perform(std::shared_ptr<Disk> disk, DiskIo io, Duration deadline = kDefaultIoDeadline);

}  // namespace gfraid
