// The write path: from new data for one slice to the members.
#pragma once

#include <vector>

#include "stripe/handover.h"
#include "stripe/read_retries.h"
#include "stripe/rows.h"
#include "stripe/shard_context.h"

namespace gfraid {

// New data for one position.
struct Change {
  Buffer buffer;  // Empty if `sectors` is.
  SectorSet sectors;
  SectorSet volatile_sectors;  // Those of `sectors` that the intent log does not have.
  Handover::Entry entry;       // If it is cached.
};

// Why a repair rewrites rows that no client has changed.
enum class RewriteReason {
  proof,         // The rows match their parity, once any block found wrong is corrected.
  trust_data,    // The admin vouches for the data as it is, if all of it can be read.
  trust_parity,  // The admin accepts whatever can be decoded.
  reclaim,       // A member has returned with blocks that were stranded on it.
  salvage,       // A rebuild must get past the rows, and gives up the blocks that are missing.
};

struct SliceUpdate {
  uint64_t slice = 0;
  RecycledVector<Change> changes;  // One for each data position.
  uint64_t last_intent = 0;        // The highest serial of the changes in the intent log, or zero.
  Priority priority = Priority::write_back;
  // Rows to rewrite on every member, for a repair. There must be no `changes` then. Rows for which
  // `reason` turns out not to hold are left alone.
  Rows rows_to_rewrite = 0;
  RewriteReason reason = RewriteReason::proof;

  uint64_t volatile_bytes() const {
    uint64_t bytes = 0;
    for (const Change& change : changes) bytes += change.volatile_sectors.bytes();
    return bytes;
  }
};

// Returns when the members have the data and its parity, if only in their caches. Fails with EIO if
// the array has halted, and with ENOSPC if blocks are lost and the label cannot list them. EAGAIN
// means that the update needs old blocks which cannot be read at present. Nothing has changed then,
// and the caller should try again with the same `retries`.
Task<Errno> update_slice(ShardContext& context, SliceUpdate& update, ReadRetries& retries);

}  // namespace gfraid
