#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "base/range_set.h"

namespace gfraid {

// How each slice was last written, for Rules 2, 4 and 5. Several slices share an entry, which is
// safe: it can only cause a needless flush, seal or log record. Thread-safe.
class SliceHistory {
 public:
  explicit SliceHistory(uint64_t slices) : entries_(std::min(slices, kMaxEntries)) {}

  // Journal::ticket() after the slice's last logged update.
  uint64_t journal_ticket(uint64_t slice) { return entry(slice).journal_ticket; }
  // Flusher::ticket() after its last write that was not logged.
  uint64_t flusher_ticket(uint64_t slice) { return entry(slice).flusher_ticket; }

  void note_logged(Range slices, uint64_t ticket) { note(slices, &Entry::journal_ticket, ticket); }
  void note_unlogged(Range slices, uint64_t ticket) {
    note(slices, &Entry::flusher_ticket, ticket);
  }

 private:
  static constexpr uint64_t kMaxEntries = 262139;  // A prime, so that strided slices spread evenly.

  struct Entry {
    std::atomic<uint64_t> journal_ticket = 0;
    std::atomic<uint64_t> flusher_ticket = 0;
  };

  Entry& entry(uint64_t slice) { return entries_[slice % entries_.size()]; }

  void note(Range slices, std::atomic<uint64_t> Entry::* field, uint64_t ticket) {
    for (uint64_t i = 0; i < std::min<uint64_t>(slices.size(), entries_.size()); ++i) {
      std::atomic<uint64_t>& latest = entry(slices.begin + i).*field;
      for (uint64_t seen = latest; seen < ticket && !latest.compare_exchange_weak(seen, ticket);) {
      }
    }
  }

  std::vector<Entry> entries_;
};

}  // namespace gfraid
