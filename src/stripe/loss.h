// Maintains the label's list of lost ranges (Rule 12). Ranges are in bytes of the volume.
#pragma once

#include <vector>

#include "stripe/shard_context.h"

namespace gfraid {

// Durably lists `ranges` as lost. Call it before writing anything in their place. Fails with ENOSPC
// if the list is full.
Task<Errno> record_loss(ShardContext& context, const std::vector<Range>& ranges);

// Flushes, and then takes `ranges` off the list. Call it after they have been rewritten. Does
// nothing if none of them was lost.
Task<Errno> forget_loss(LostBytes& lost, Ledger& ledger, Flusher& flusher,
                        const std::vector<Range>& ranges);

}  // namespace gfraid
