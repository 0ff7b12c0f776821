#pragma once

#include <map>

#include "metadata/metadata.h"

namespace gfraid {

// What a worker that has died knew of the members, and they do not say.
struct Unrecorded {
  RangeSet filled;                       // Slices. Nothing in the log is later than their fills.
  std::map<int, FailureCause> failures;  // By the member's number. Some may be on record.
};

// The first thing that every start does, crash or no crash: drops the absent members, loads the map
// of used space, redoes the log and empties it. On a read-only array it does so in memory. It may
// be cut short at any point. Runs on the home executor, and fails if the array halts. Unless
// `force`, throws Error if a log is damaged and the array cannot do without its member. The
// decisions are made in replay_plan.h. Fills are left for the caller to claim.
Task<Errno> recover(Metadata& metadata, bool force, Unrecorded unrecorded = {});

}  // namespace gfraid
