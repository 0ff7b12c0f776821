// The two things that a reshape does to single slices: it takes the data out of an old one, and
// gives a new one its parity. The caller keeps everything else away from both.
#pragma once

#include <span>
#include <vector>

#include "stripe/shard_context.h"

namespace gfraid {

// A new slice in memory: a whole buffer for each position.
using MovedSlice = std::vector<Buffer>;

// Checks the slice against its sums and its parity, and hands the data of each position to its
// entry in `destinations`, unless that is null. Returns false, with nothing handed over, if any of
// that is missing or in doubt: to move it would destroy what may yet mend it (Rule 34).
Task<bool> take_data(ShardContext& context, uint64_t slice, std::span<Buffer* const> destinations);

// Takes the parities' buffers from the pool. The caller must hold permits for them.
Task<> add_parities(ShardContext& context, const Geometry& geometry, std::span<MovedSlice> slices);

}  // namespace gfraid
