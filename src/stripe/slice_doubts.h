#pragma once

#include <cstdint>
#include <map>

#include "metadata/doubts.h"
#include "stripe/rows.h"

namespace gfraid {

// What the record of doubts says of one slice, by position and row. Changes go through to the
// record, and are durable after the ledger's next commit. For the holder of the slice's lock.
class SliceDoubts {
 public:
  // `geometry` must outlive it.
  SliceDoubts(Doubts& record, const Geometry& geometry, uint64_t slice);

  // For a doubt of blocks, the rows in which any position has it.
  Rows of(Doubt doubt) const;
  Rows of(Doubt doubt, int position) const;
  Rows of_any_kind() const;
  // Those from which nothing is decoded unless one block more agrees.
  Rows unsure() const { return of(Doubt::mismatch) | of(Doubt::torn); }
  // Of those, the ones with nothing against them but a cut.
  Rows only_torn() const { return of(Doubt::torn) & ~of(Doubt::mismatch); }
  // The mismatches in which that data block is known to have missed no write.
  Rows known_current(int position) const;
  bool is_merged() const { return is_merged_; }

  void add(Doubt doubt, Rows rows) { add(DoubtKey{doubt}, rows); }
  void add(Doubt doubt, int position, Rows rows) { add(key(doubt, position), rows); }
  void remove(Doubt doubt, Rows rows) { remove(DoubtKey{doubt}, rows); }
  void remove(Doubt doubt, int position, Rows rows) { remove(key(doubt, position), rows); }
  // For rows whose blocks all agree. That settles nothing that is `unproven` or `stranded`.
  void remove_settled(Rows rows);

 private:
  DoubtKey key(Doubt doubt, int position) const {
    return {doubt, geometry_.slot_of(slice_, position)};
  }
  Range take_range(Rows& rows) const;
  void add(DoubtKey key, Rows rows);
  void remove(DoubtKey key, Rows rows);

  Doubts& record_;
  const Geometry& geometry_;
  const uint64_t slice_;
  const Range range_;  // Of its rows in the record.
  std::map<DoubtKey, Rows> rows_;
  bool is_merged_ = false;
};

}  // namespace gfraid
