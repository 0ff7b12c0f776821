#include "array/slice_locks.h"

#include <algorithm>

namespace gfraid {

Task<SliceLocks::Lock> SliceLocks::acquire(uint64_t slice, Readers readers) {
  while (fenced_.contains(slice)) co_await fence_changed_.wait();
  Queue& queue = queues_[slice];
  const uint64_t ticket = queue.next_ticket++;
  while (queue.serving != ticket || queue.readers > 0) co_await queue.moved.wait();
  queue.admits_readers = readers == Readers::admitted;
  co_return Lock(*this, slice, false);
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
  if (fenced_.contains(slice)) fence_changed_.notify_all();
}

Task<> SliceLocks::fence(Range slices) {
  GFRAID_CHECK(fenced_.size() == 0);
  fenced_ = slices;
  const auto is_fenced = [slices](const auto& entry) { return slices.contains(entry.first); };
  while (std::ranges::any_of(queues_, is_fenced)) co_await fence_changed_.wait();
}

void SliceLocks::lift_fence() {
  fenced_ = {};
  fence_changed_.notify_all();
}

}  // namespace gfraid
