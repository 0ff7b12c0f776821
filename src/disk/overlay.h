#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "base/range_set.h"

namespace gfraid {

// What redoing a member's log would change in its data: only the last value of each block.
class Overlay {
 public:
  // Blocks that all come from one place.
  struct Run {
    enum class Source { unchanged, zeros, log };

    Source source;
    Range range;
    uint64_t logged_at = 0;  // The disk offset of the copy in the log.
  };

  // `range` is to hold what lies on the disk at `logged_at`, or else zeros.
  void set(Range range, std::optional<uint64_t> logged_at);

  // `range` is to stay as it is.
  void erase(Range range);
  bool empty() const { return logged_.empty() && zeros_.empty(); }
  // The longest run that `range` begins with.
  Run first_run(Range range) const;

 private:
  std::map<uint64_t, uint64_t> logged_;  // From a block's offset to that of its logged copy.
  RangeSet zeros_;
};

}  // namespace gfraid
