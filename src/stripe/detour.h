// Which members a reader of one slice leaves alone, and decodes from the others instead.
//
// Decoding trusts k other blocks, any of which may be silently wrong, where a plain read trusts
// one. So a detour reads one block more, as a *witness*, and stands only if all of them agree. Only
// a member that cannot supply its block at all is passed over where no witness is to be had.
#pragma once

#include <bitset>
#include <cstdint>

#include "disk/roster.h"

namespace gfraid {

struct Detour {
  std::bitset<kMaxSlots> avoided;           // By position, as is the next.
  std::bitset<kMaxSlots> needs_no_witness;  // Some of those that are avoided.
  Patience patience = Patience::endless;    // With the others.
};

struct DetourLimits {
  bool always_witness = false;  // Leave k + 1 members or more.
  bool only_unable = false;     // Wait for those that are merely reluctant.
  bool operator==(const DetourLimits&) const = default;
};

// From the members' health at this moment.
Detour plan_detour(const Roster& roster, uint64_t slice, DetourLimits limits = {});

}  // namespace gfraid
