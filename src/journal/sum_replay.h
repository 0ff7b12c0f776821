// The part of a start that brings the checksums up to date with the log (Rule 27).
#pragma once

#include <map>
#include <span>

#include "journal/log_scan.h"
#include "journal/replay_plan.h"
#include "metadata/metadata.h"

namespace gfraid {

// Units that a commit made used, and whose sums may not have been saved since.
struct LoggedClaim {
  Range slices;
  bool was_filled = false;  // Else they held only zeros then.
};
using LoggedClaims = std::multimap<uint64_t, LoggedClaim>;  // By sequence.

// A block that the log has gets its sum. One that only a missing member's log may have gets none.
Task<> replay_onto_sums(std::span<const ScannedLog> logs, const ReplayPlan& plan,
                        const LoggedClaims& claims, Metadata& metadata);

}  // namespace gfraid
