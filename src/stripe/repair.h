// The one step that rebuild, resync and scrub repeat for each slice.
#pragma once

#include "stripe/read_retries.h"
#include "stripe/shard_context.h"

namespace gfraid {

enum class RepairMode {
  check,         // Report and record damage, but repair nothing.
  heal,          // Also rewrite the blocks that are unreadable or provably wrong.
  trust_data,    // As heal, and blame the parities where the wrong block cannot be identified.
  trust_parity,  // As trust_data, and where data is missing too, accept what can be decoded.
  sum,           // As heal, but wait for a member that the check cannot do without.
  rebuild,       // Also write the members that lack the slice, and give up unrecoverable blocks.
};

struct RepairResult {
  Errno error = 0;  // As from update_slice().
  uint64_t damaged_blocks = 0;
  uint64_t healed_blocks = 0;
  uint64_t undecided_rows = 0;
  uint64_t accepted_rows = 0;
  uint64_t unchecked_rows = 0;
};

// Reads the whole slice from every member that has it, and checks it with any parity to spare.
// Brings the record of doubts and the checksums up to date. A slice that holds no data needs
// nothing.
Task<RepairResult> repair_slice(ShardContext& context, uint64_t slice, RepairMode mode,
                                ReadRetries& retries);

}  // namespace gfraid
