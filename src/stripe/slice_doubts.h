#pragma once

#include <cstdint>
#include <map>

#include "metadata/doubts.h"
#include "stripe/rows.h"

namespace gfraid {

// One slice's part of the record of damage (docs/damage.md), by position and row. Changes go
// straight to the record, and are durable after the ledger's next commit. The user must hold
// the slice's lock.
class SliceDoubts {
 public:
  // `geometry` must outlive this object.
  SliceDoubts(Doubts& record, const Geometry& geometry, uint64_t slice);

  // The rows that have `doubt`. For a doubt about single blocks, the rows where any block has it.
  Rows of(Doubt doubt) const;
  Rows of(Doubt doubt, int position) const;
  Rows of_any_kind() const;

  // The same without the blocks that are only unreadable, and can be decoded.
  Rows of_any_weight() const;
  // The rows from which nothing is decoded unless k + 1 blocks agree (Rule 10).
  Rows unsure() const { return of(Doubt::mismatch) | of(Doubt::torn); }
  // The unsure rows whose only fault is that a cut may have interrupted a write.
  Rows only_torn() const { return of(Doubt::torn) & ~of(Doubt::mismatch); }
  // The mismatched rows in which the data block at `position` is known to have missed no write.
  Rows known_current(int position) const;
  bool is_merged() const { return is_merged_; }

  void add(Doubt doubt, Rows rows) { add(DoubtKey{doubt}, rows); }
  void add(Doubt doubt, int position, Rows rows) { add(key(doubt, position), rows); }
  void remove(Doubt doubt, Rows rows) { remove(DoubtKey{doubt}, rows); }
  void remove(Doubt doubt, int position, Rows rows) { remove(key(doubt, position), rows); }
  // Clears the doubts of rows whose blocks all agree, except `unproven` and `stranded`, which
  // agreement does not resolve.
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
  const Range range_;  // The slice's rows, as the record numbers them.
  std::map<DoubtKey, Rows> rows_;
  bool is_merged_ = false;
};

}  // namespace gfraid
