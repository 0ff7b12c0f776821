#include "array/slice_locks.h"

#include <algorithm>

namespace gfraid {

SliceLocks::Queue& SliceLocks::queue_of(uint64_t slice) {
  Queue& queue = queues_[slice];
  if (!queue.in_use) queue.in_use = in_use_.add(slice);
  return queue;
}

Task<SliceLocks::Lock> SliceLocks::acquire(uint64_t slice, Readers readers) {
  while (fenced_.contains(slice)) co_await changed_.wait();
  Queue& queue = queue_of(slice);
  const uint64_t ticket = queue.next_ticket++;
  while (queue.serving != ticket || queue.readers > 0) co_await queue.moved.wait();
  while (in_use_.is_claimed(slice)) co_await changed_.wait();
  queue.admits_readers = readers == Readers::admitted;
  co_return Lock(*this, slice, false);
}

std::optional<SliceLocks::Lock> SliceLocks::try_acquire(uint64_t slice) {
  if (fenced_.contains(slice) || queues_.contains(slice)) return std::nullopt;
  ++queue_of(slice).next_ticket;
  Lock lock(*this, slice, false);
  if (in_use_.is_claimed(slice)) return std::nullopt;
  return lock;
}

std::optional<SliceLocks::Lock> SliceLocks::try_share(uint64_t slice) {
  const auto found = queues_.find(slice);
  if (found == queues_.end() || !found->second.admits_readers) return std::nullopt;
  ++found->second.readers;
  return Lock(*this, slice, true);
}

void SliceLocks::release(uint64_t slice, bool is_shared) {
  const auto found = queues_.find(slice);
  GFRAID_CHECK(found != queues_.end());
  Queue& queue = found->second;
  GFRAID_CHECK(is_shared ? queue.readers > 0 : queue.serving < queue.next_ticket);
  if (is_shared) {
    --queue.readers;
  } else {
    ++queue.serving;
    queue.admits_readers = false;
  }
  queue.moved.notify_all();
  if (queue.serving == queue.next_ticket && queue.readers == 0) queues_.erase(found);
  if (fenced_.contains(slice)) changed_.notify_all();
}

Task<> SliceLocks::fence(Range slices) {
  GFRAID_CHECK(fenced_.size() == 0);
  fenced_ = slices;
  has_fence_ = true;
  const auto is_fenced = [slices](const auto& entry) { return slices.contains(entry.first); };
  while (borrowers_ > 0 || std::ranges::any_of(queues_, is_fenced)) co_await changed_.wait();
}

void SliceLocks::lift_fence() {
  fenced_ = {};
  has_fence_ = false;
  changed_.notify_all();
}

// A borrower is counted before it looks for a fence, and a fence is raised before it looks for
// borrowers. So at least one sees the other.
Task<bool> SliceLocks::try_borrow(uint64_t slice, Executor& owner) {
  ++borrowers_;
  if (!has_fence_ && in_use_.try_claim(slice)) co_return true;
  co_await leave(false, owner);
  co_return false;
}

Task<> SliceLocks::give_back(uint64_t slice, Executor& owner) {
  const bool is_wanted = in_use_.end_claim(slice);
  co_await leave(is_wanted, owner);
}

Task<> SliceLocks::leave(bool is_wanted, Executor& owner) {
  --borrowers_;
  if (is_wanted || has_fence_) co_await on(owner, announce_return());
}

Task<> SliceLocks::announce_return() {
  changed_.notify_all();
  co_return;
}

}  // namespace gfraid
