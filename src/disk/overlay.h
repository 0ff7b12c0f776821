#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "base/range_set.h"

namespace gfraid {

// What redoing a member's log would change in its data: for each block, the last word only.
class Overlay {
 public:
  // Blocks that all come from one place.
  struct Run {
    enum class Source { unchanged, zeros, log };

    Source source;
    Range range;
    uint64_t logged_at = 0;  // On the disk.
  };

  // `range` is to hold what lies on the disk at `logged_at`, or else zeros.
  void set(Range range, std::optional<uint64_t> logged_at);

  bool empty() const { return logged_.empty() && zeros_.empty(); }
  // The longest run that `range` begins with.
  Run first_run(Range range) const;

 private:
  std::map<uint64_t, uint64_t> logged_;  // By block.
  RangeSet zeros_;
};

}  // namespace gfraid
