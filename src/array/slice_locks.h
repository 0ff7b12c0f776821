#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "array/slice_filter.h"
#include "base/range_set.h"
#include "base/signal.h"

namespace gfraid {

// A FIFO lock for each slice, for one shard's coroutines.
//
// An operation that leaves the slice's contents as they are may admit *readers*, which share its
// lock. The next operation waits for the readers too. And another executor may *borrow* a slice
// that nobody has locked, which saves a small write the trip to the shard's thread and back.
class SliceLocks {
 public:
  class [[nodiscard]] Lock {
   public:
    Lock(SliceLocks& locks, uint64_t slice, bool is_shared)
        : locks_(&locks), slice_(slice), is_shared_(is_shared) {}
    Lock(Lock&& other) noexcept
        : locks_(std::exchange(other.locks_, nullptr)),
          slice_(other.slice_),
          is_shared_(other.is_shared_) {}
    ~Lock() {
      if (locks_ != nullptr) locks_->release(slice_, is_shared_);
    }

   private:
    SliceLocks* locks_;
    uint64_t slice_;
    bool is_shared_;
  };

  enum class Readers { refused, admitted };

  Task<Lock> acquire(uint64_t slice, Readers readers = Readers::refused);
  // Nothing if that would wait.
  std::optional<Lock> try_acquire(uint64_t slice);
  // Shares the lock as a reader. Returns nothing unless its holder admits readers.
  std::optional<Lock> try_share(uint64_t slice);

  // Waits until none of `slices` is locked, and blocks new locks on them until lift_fence(). There
  // can be only one fence at a time.
  Task<> fence(Range slices);
  void lift_fence();

  // Lends nothing of the slice while the result lives. The caller must hold its lock.
  SliceFilter::Mark keep_from_lending(uint64_t slice) { return in_use_.add(slice); }

  // For any executor. `owner` is the shard's.
  Task<bool> try_borrow(uint64_t slice, Executor& owner);
  Task<> give_back(uint64_t slice, Executor& owner);

 private:
  struct Queue {
    uint64_t next_ticket = 0;
    uint64_t serving = 0;
    bool admits_readers = false;
    int readers = 0;
    Signal moved;
    SliceFilter::Mark in_use;
  };

  Queue& queue_of(uint64_t slice);
  void release(uint64_t slice, bool is_shared);
  Task<> leave(bool is_wanted, Executor& owner);
  Task<> announce_return();

  RecycledHashMap<uint64_t, Queue> queues_;
  Range fenced_;
  Signal changed_;  // The fence has been lifted, or a slice that someone waits for is free.

  SliceFilter in_use_;  // Borrowers claim slices in it.
  alignas(128) std::atomic<bool> has_fence_ = false;
  std::atomic<int> borrowers_ = 0;
};

}  // namespace gfraid
