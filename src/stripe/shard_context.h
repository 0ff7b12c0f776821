#pragma once

#include "base/buffer_pool.h"
#include "base/semaphore.h"
#include "journal/journal.h"
#include "metadata/metadata.h"
#include "stripe/allocator.h"
#include "stripe/coder.h"
#include "stripe/corruption_log.h"
#include "stripe/slice_history.h"

namespace gfraid {

// All that an operation on a slice needs. Each shard has one, and holds the slice's lock for as
// long as the operation runs.
struct ShardContext {
  // Shared by the whole array:
  Host& host;
  MemberSet& members;
  DirtyMap& regions;
  LostBytes& lost;
  Doubts& doubts;
  SpaceMap& space;
  Coverage& coverage;
  const Checksums& checksums;
  Ledger& ledger;
  Flusher& flusher;
  Journal& journal;
  Allocator& allocator;
  Handover& handover;
  SliceHistory& history;
  CorruptionLog& corruption_log;
  BufferPool& pool;
  // During a forced replay of the intent log: a write that cannot be done is dropped.
  const std::atomic<bool>& drops_stuck_writes;
  Timing timing;
  bool verify;
  bool log_everything;
  bool flushes_in_place;
  bool trusts_parity;
  bool overrules_sums;

  // The shard's own:
  Coder coder;
  // Permits for scratch buffers. To avoid deadlock, an operation takes all it may need at once.
  Semaphore scratch;
  // More permits for clients' reads, in case work that waits for a hung member holds all the rest.
  Semaphore read_reserve;
};

inline Urgency urgency_of(Priority priority) {
  if (priority == Priority::background) return Urgency::background;
  return priority == Priority::urgent ? Urgency::urgent : Urgency::bulk;
}

// A buffer for each position, and one more for each parity.
inline size_t most_scratch_buffers(const Geometry& geometry) {
  return geometry.slots() + geometry.parity_members;
}

}  // namespace gfraid
