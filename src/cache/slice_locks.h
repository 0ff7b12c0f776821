#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/range_set.h"
#include "runtime/signal.h"

namespace gfraid {

// One operation on a slice at a time, first come, first served. For one shard's coroutines.
//
// An operation that leaves the slice's contents as they are may admit *guests*, which only read.
// The next operation waits for those too.
class SliceLocks {
 public:
  class [[nodiscard]] Lock {
   public:
    Lock(SliceLocks& locks, uint64_t slice, bool is_guest)
        : locks_(&locks), slice_(slice), is_guest_(is_guest) {}
    Lock(Lock&& other) noexcept
        : locks_(std::exchange(other.locks_, nullptr)),
          slice_(other.slice_),
          is_guest_(other.is_guest_) {}
    ~Lock() {
      if (locks_ != nullptr) locks_->release(slice_, is_guest_);
    }

   private:
    SliceLocks* locks_;
    uint64_t slice_;
    bool is_guest_;
  };

  enum class Guests { refused, admitted };

  Task<Lock> acquire(uint64_t slice, Guests guests = Guests::refused);
  // Nothing unless an operation that admits guests holds the slice.
  std::optional<Lock> join_as_guest(uint64_t slice);

  // Waits until none of `slices` is locked, and keeps it so until lift_fence(). One at a time.
  Task<> fence(Range slices);
  void lift_fence();

 private:
  struct Queue {
    uint64_t next_ticket = 0;
    uint64_t serving = 0;
    bool admits_guests = false;
    int guests = 0;
    Signal moved;
  };

  void release(uint64_t slice, bool is_guest);

  std::unordered_map<uint64_t, Queue> queues_;
  Range fenced_;
  Signal fence_changed_;
};

}  // namespace gfraid
