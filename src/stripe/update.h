// The write path: from new data for one slice to the members.
#pragma once

#include <vector>

#include "stripe/read_retries.h"
#include "stripe/rows.h"
#include "stripe/shard_context.h"

namespace gfraid {

// New data for one position.
struct Change {
  Buffer buffer;  // None if there are no sectors.
  SectorSet sectors;
};

// On what grounds rows are written anew that no client has changed.
enum class RewriteReason {
  proof,         // They add up, once any block that is found wrong is put right.
  trust_data,    // The admin says that the data is right as it lies, if all of it is there.
  trust_parity,  // The admin accepts whatever can be decoded.
  reclaim,       // A member has returned with blocks that were stranded on it.
  salvage,       // A rebuild must get past them, at the price of any block that cannot be had.
};

struct SliceUpdate {
  uint64_t slice = 0;
  RecycledVector<Change> changes;  // One for each data position.
  bool is_whole_stripe = false;    // Clients have newly written all of the slice's stripe.
  Priority priority = Priority::write_back;
  // Only if there are no changes: rows to write anew on every member. Those for which the reason
  // turns out not to hold are left alone.
  Rows rows_to_rewrite = 0;
  RewriteReason reason = RewriteReason::proof;
};

// Rule 1: what must come before any write to the pinned regions.
Task<Errno> mark_durably(DirtyMap::RegionPin& pin, bool unlogged, Ledger& ledger);

// Returns when the members have the data and its parity, if only in their caches. Fails with EIO
// if the array has halted, and with ENOSPC if blocks are lost and the label cannot list them.
// EAGAIN means that it needs old blocks which cannot be read at present. It has then changed
// nothing, and is to be called again with the same `retries`.
Task<Errno> update_slice(ShardContext& context, SliceUpdate& update, ReadRetries& retries);

}  // namespace gfraid
