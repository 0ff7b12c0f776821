#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>

#include "base/range_set.h"
#include "runtime/signal.h"

namespace gfraid {

// One operation on a slice at a time, first come, first served. For one shard's coroutines.
class SliceLocks {
 public:
  class [[nodiscard]] Lock {
   public:
    Lock(SliceLocks& locks, uint64_t slice) : locks_(&locks), slice_(slice) {}
    Lock(Lock&& other) noexcept
        : locks_(std::exchange(other.locks_, nullptr)), slice_(other.slice_) {}
    ~Lock() {
      if (locks_ != nullptr) locks_->release(slice_);
    }

   private:
    SliceLocks* locks_;
    uint64_t slice_;
  };

  Task<Lock> acquire(uint64_t slice);
  bool is_locked(uint64_t slice) const { return queues_.contains(slice); }

  // Waits until none of `slices` is locked, and keeps it so until lift_fence(). One at a time.
  Task<> fence(Range slices);
  void lift_fence();

 private:
  struct Queue {
    uint64_t next_ticket = 0;
    uint64_t serving = 0;
    Signal moved;
  };

  void release(uint64_t slice);

  std::unordered_map<uint64_t, Queue> queues_;
  Range fenced_;
  Signal fence_changed_;
};

}  // namespace gfraid
