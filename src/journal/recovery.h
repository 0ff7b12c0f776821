#pragma once

#include "metadata/metadata.h"

namespace gfraid {

// The first thing that every start does, crash or no crash: drops the absent members, loads the map
// of used space, redoes the log and empties it. On a read-only array it does so in memory. It may
// be cut short at any point. Runs on the home executor, and fails if the array halts. Unless
// `force`, throws Error if a log is damaged and the array cannot do without its member. The
// decisions are made in replay_plan.h.
Task<Errno> recover(Metadata& metadata, bool force);

}  // namespace gfraid
