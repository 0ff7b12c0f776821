// Keeping the label's list of lost bytes true. Ranges are bytes of the volume.
#pragma once

#include <vector>

#include "stripe/shard_context.h"

namespace gfraid {

// Comes before anything is written in their place. Fails with ENOSPC if the list is full.
Task<Errno> record_loss(ShardContext& context, const std::vector<Range>& ranges);

// Comes after they have been rewritten. Does nothing if none of them was lost.
Task<Errno> forget_loss(LostBytes& lost, Ledger& ledger, Flusher& flusher,
                        const std::vector<Range>& ranges);

}  // namespace gfraid
