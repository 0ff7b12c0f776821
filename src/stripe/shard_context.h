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

// How each slice was last written. Slices share entries, which errs on the safe side: it can only
// cause a needless flush or log record.
class SliceHistory {
 public:
  struct Entry {
    uint64_t logged_at_checkpoint = 0;  // The journal's, after the last logged update.
    uint64_t unlogged_ticket = 0;       // The flusher's, after the last unlogged one.
  };

  explicit SliceHistory(uint64_t slices) : entries_(std::min(slices, kMaxEntries)) {}

  Entry& operator[](uint64_t slice) { return entries_[slice % entries_.size()]; }

  void mark_logged(Range slices, uint64_t checkpoint_count) {
    for (uint64_t i = 0; i < std::min<uint64_t>(slices.size(), entries_.size()); ++i) {
      (*this)[slices.begin + i].logged_at_checkpoint = checkpoint_count;
    }
  }

 private:
  static constexpr uint64_t kMaxEntries = 65521;  // A prime, so no stride of slices crowds a few.
  std::vector<Entry> entries_;
};

// What operations on slices work with. Each shard has one, and holds a slice's lock for as long as
// an operation on it runs.
struct ShardContext {
  // The array's:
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
  // An operation takes all that it may need at once, so none waits while holding some.
  Semaphore scratch;
  // For clients' reads, when work that waits for a hung member holds all the rest.
  Semaphore read_reserve;
};

inline Urgency urgency_of(Priority priority) {
  return priority == Priority::urgent ? Urgency::urgent : Urgency::bulk;
}

// A buffer for each position, and one more for each parity.
inline size_t most_scratch_buffers(const Geometry& geometry) {
  return geometry.slots() + geometry.parity_members;
}

}  // namespace gfraid
