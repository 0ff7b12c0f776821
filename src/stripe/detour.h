// A *detour* is the set of sick members that a read of one slice avoids, decoding their blocks from
// the other members instead.
//
// Decoding trusts k other blocks, any of which may be silently wrong, where a plain read trusts
// one. So a detour reads one block more, as a *witness*, and is valid only if all k + 1 agree. If
// no witness is available, only a member that cannot supply its block at all is avoided (Rule 17).
#pragma once

#include <bitset>
#include <cstdint>

#include "disk/roster.h"

namespace gfraid {

struct Detour {
  std::bitset<kMaxSlots> avoided;           // Both sets are indexed by position.
  std::bitset<kMaxSlots> needs_no_witness;  // A subset of `avoided`.
  Patience patience = Patience::endless;    // How long to wait for the members that are read.
};

struct DetourLimits {
  bool always_witness = false;  // Leave at least k + 1 members to read.
  bool only_unable = false;     // Avoid only members that cannot be read, and wait for slow ones.
  bool operator==(const DetourLimits&) const = default;
};

// Plans from the members' health at this moment.
Detour plan_detour(const Roster& roster, uint64_t slice, DetourLimits limits = {});

}  // namespace gfraid
