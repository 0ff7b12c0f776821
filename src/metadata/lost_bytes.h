#pragma once

#include <atomic>
#include <mutex>

#include "base/range_set.h"

namespace gfraid {

// The parts of the volume that could not be reconstructed. They read as errors until they are
// rewritten. Thread-safe; a change is durable after the ledger's next commit.
class LostBytes {
 public:
  explicit LostBytes(RangeSet ranges) : ranges_(std::move(ranges)), any_(!ranges_.empty()) {}

  bool any() const { return any_; }
  bool intersects(Range range) const;
  RangeSet snapshot() const;

  // Both refuse, and change nothing, if the label would have no room for the result.
  bool insert(const std::vector<Range>& ranges);
  bool erase(Range range);

 private:
  mutable std::mutex mutex_;
  RangeSet ranges_;
  std::atomic<bool> any_;
};

}  // namespace gfraid
