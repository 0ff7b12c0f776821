#pragma once

#include <atomic>
#include <mutex>

#include "format/label.h"

namespace gfraid {

// The record of doubtful rows while the array runs. Thread-safe; a change is durable after the
// ledger's next commit.
class Doubts {
 public:
  // Starts from the label's record, and marks all rows of its exposed regions as torn.
  explicit Doubts(const Label& label);

  bool any() const { return any_; }
  bool intersects(Range rows) const;
  bool intersects(DoubtKey key, Range rows) const;
  // The part of the record about `rows`. Its `is_merged` is the whole record's.
  DoubtRecord within(Range rows) const;
  DoubtRecord copy() const;
  // Whether it has so many ranges that it may soon have to merge some.
  bool is_crowded() const;

  void insert(DoubtKey key, Range rows);
  void erase(DoubtKey key, Range rows);
  void erase(Range rows);

  // For the ledger:

  // Since the last snapshot.
  bool has_changed() const { return has_changed_; }
  // Forgets the slots that `label` no longer has, and merges what it has no room for.
  DoubtRecord snapshot_for(const Label& label);

 private:
  void note_change();

  mutable std::mutex mutex_;
  DoubtRecord record_;
  std::atomic<bool> any_;
  std::atomic<bool> has_changed_ = false;
};

}  // namespace gfraid
