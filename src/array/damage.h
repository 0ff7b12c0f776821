// The label's record of damage, as ranges of the volume. No I/O.
#pragma once

#include <vector>

#include "format/label.h"

namespace gfraid {

struct DamagedRange {
  enum class Kind {
    lost,       // It reads as an error, until it is written again.
    undecided,  // Its row does not add up, so it may be wrong, or read as an error.
    unhealed,   // It reads rightly, but its row has a bad block that a scrub would heal.
  };

  Range bytes;
  Kind kind;
};

// In the order of their offsets. No two overlap.
std::vector<DamagedRange> list_damage(const Label& label);

// Just those of the kind `lost`; or, quickly, at least the first so many of them.
RangeSet list_lost_bytes(const Label& label, std::optional<size_t> about_so_many = {});

// The record without the rows that only await a resync.
DoubtRecord doubts_worth_showing(const Label& label);

// Where a data position's block of a row lies in the volume, if it does.
std::optional<uint64_t> volume_offset_of(const Placement& placement, uint64_t row, int position);

}  // namespace gfraid
