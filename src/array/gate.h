// Keeps requests away from bytes of the volume while those move to other slices.
//
// A request holds a ticket from before it looks where its bytes lie until it has ended, and never
// two at once. While the gate is not *armed*, that costs only a count on the caller's own thread.
// Any executor may use it.
#pragma once

#include <atomic>
#include <memory>

#include "base/range_lock.h"
#include "base/striped.h"
#include "base/task.h"

namespace gfraid {

class Gate {
  struct Leave {
    void operator()(std::atomic<int>* count) const { --*count; }
  };

 public:
  struct Ticket {
    std::unique_ptr<std::atomic<int>, Leave> count;
    RangeLock::Hold hold;
  };

  // For work that is about no bytes in particular. Only close_all() keeps it out.
  static constexpr Range kNoBytes{~uint64_t{0} - 1, ~uint64_t{0}};

  explicit Gate(bool is_armed) : is_armed_(is_armed) {}

  Task<Ticket> enter(Range bytes);

  // Returns once every request that the gate could not keep out has ended.
  Task<> arm();
  void disarm() { is_armed_ = false; }

  // Each waits for the requests that are in, and keeps others out while its result lives. The gate
  // must be armed.
  Task<RangeLock::Hold> close(std::vector<Range> bytes);
  Task<RangeLock::Hold> close_all() { return close({Range{0, kNoBytes.end}}); }

 private:
  std::atomic<bool> is_armed_;
  Striped<std::atomic<int>> unchecked_;
  RangeLock lock_;
};

}  // namespace gfraid
