#include "disk/disk_queue.h"

#include <utility>

#include "disk/disk_lane.h"

namespace gfraid {

void PendingIo::await_suspend(std::coroutine_handle<> self) {
  coroutine_ = self;
  transfer_->waiters.emplace_back(*this);
}

DiskQueue::DiskQueue(std::shared_ptr<Disk> disk, const Timing& timing, WhenOverdue when_overdue)
    : disk_(std::move(disk)),
      timing_(timing),
      when_overdue_(when_overdue),
      health_(timing, disk_->info().rotational) {}

DiskQueue::~DiskQueue() {
  for (DiskLane* lane = lanes_; lane != nullptr;) delete std::exchange(lane, lane->next);
}

DiskCounts DiskQueue::counts() const {
  DiskCounts counts;
  for (const DiskLane* lane = lanes_; lane != nullptr; lane = lane->next) lane->add_to(counts);
  return counts;
}

PendingIo DiskQueue::submit(DiskIo io) {
  if (is_closed_) return PendingIo(kAbandoned);
  return PendingIo(own_lane().add(std::move(io)));
}

void DiskQueue::probe(uint64_t offset) {
  if (!is_closed_) own_lane().probe(offset);
}

DiskLane& DiskQueue::own_lane() {
  Executor& executor = Executor::current();
  for (DiskLane* lane = lanes_; lane != nullptr; lane = lane->next) {
    if (&lane->executor() == &executor) return *lane;
  }
  ++lane_count_;
  auto* lane = new DiskLane(*this, executor);
  while (!lanes_.compare_exchange_weak(lane->next, lane)) {
  }
  return *lane;
}

PendingIo perform(std::shared_ptr<Disk> disk, DiskIo io, Duration deadline) {
  const Timing timing{.io_deadline = deadline, .tick = std::min(deadline, Timing().tick)};
  auto queue = std::make_shared<DiskQueue>(std::move(disk), timing, WhenOverdue::give_up);
  Transfer& transfer = queue->own_lane().add(std::move(io));
  transfer.keeps_open = std::move(queue);
  return PendingIo(transfer);
}

}  // namespace gfraid
