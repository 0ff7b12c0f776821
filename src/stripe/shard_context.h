#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/buffer_pool.h"
#include "base/semaphore.h"
#include "journal/journal.h"
#include "metadata/metadata.h"
#include "stripe/coder.h"
#include "stripe/corruption_log.h"

namespace gfraid {

// How each slice was last written, for Rules 4 and 5. Several slices share an entry, which is safe:
// it can only cause a needless flush or log record.
class SliceHistory {
 public:
  struct Entry {
    uint64_t logged_at_checkpoint = 0;  // Journal::checkpoint_count() after the last logged update.
    uint64_t unlogged_ticket = 0;       // Flusher::ticket() after the last unlogged update.
  };

  explicit SliceHistory(uint64_t slices) : entries_(std::min(slices, kMaxEntries)) {}

  Entry& operator[](uint64_t slice) { return entries_[slice % entries_.size()]; }

  void mark_logged(Range slices, uint64_t checkpoint_count) {
    for (uint64_t i = 0; i < std::min<uint64_t>(slices.size(), entries_.size()); ++i) {
      (*this)[slices.begin + i].logged_at_checkpoint = checkpoint_count;
    }
  }

 private:
  static constexpr uint64_t kMaxEntries = 65521;  // A prime, so that strided slices spread evenly.
  std::vector<Entry> entries_;
};

// All that an operation on a slice needs. Each shard has one, and holds the slice's lock for as
// long as the operation runs.
struct ShardContext {
  // Shared by the whole array:
  Host& host;
  MemberSet& members;
  DirtyMap& regions;
  LostBytes& lost;
  Doubts& doubts;
  Ledger& ledger;
  Flusher& flusher;
  Journal& journal;
  CorruptionLog& corruption_log;
  BufferPool& pool;
  Timing timing;
  bool verify;
  bool log_everything;
  bool trusts_parity;

  // The shard's own:
  Coder coder;
  SliceHistory history;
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
