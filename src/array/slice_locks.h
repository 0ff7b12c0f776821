#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "base/range_set.h"
#include "base/signal.h"

namespace gfraid {

// A FIFO lock for each slice, for one shard's coroutines.
//
// An operation that leaves the slice's contents as they are may admit *readers*, which share its
// lock. The next operation waits for the readers too.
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
  // Shares the lock as a reader. Returns nothing unless its holder admits readers.
  std::optional<Lock> try_share(uint64_t slice);

  // Waits until none of `slices` is locked, and blocks new locks on them until lift_fence(). There
  // can be only one fence at a time.
  Task<> fence(Range slices);
  void lift_fence();

 private:
  struct Queue {
    uint64_t next_ticket = 0;
    uint64_t serving = 0;
    bool admits_readers = false;
    int readers = 0;
    Signal moved;
  };

  void release(uint64_t slice, bool is_shared);

  RecycledHashMap<uint64_t, Queue> queues_;
  Range fenced_;
  Signal fence_changed_;
};

}  // namespace gfraid
