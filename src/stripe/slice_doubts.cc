#include "stripe/slice_doubts.h"

namespace gfraid {

SliceDoubts::SliceDoubts(Doubts& record, const Geometry& geometry, uint64_t slice)
    : record_(record),
      geometry_(geometry),
      slice_(slice),
      range_(geometry.rows_of({slice, slice + 1})) {
  const DoubtRecord part = record.within(range_);
  is_merged_ = part.is_merged;
  for (const auto& [key, set] : part.rows) {
    for (const Range run : set.ranges()) {
      rows_[key] |= rows_of(
          {(run.begin - range_.begin) * kBlockBytes, (run.end - range_.begin) * kBlockBytes});
    }
  }
}

Rows SliceDoubts::of(Doubt doubt) const {
  Rows found = 0;
  for (const auto& [key, rows] : rows_) found |= key.doubt == doubt ? rows : 0;
  return found;
}

Rows SliceDoubts::of(Doubt doubt, int position) const {
  if (rows_.empty()) return 0;
  const auto found = rows_.find(key(doubt, position));
  return found != rows_.end() ? found->second : 0;
}

Rows SliceDoubts::of_any_kind() const {
  Rows found = 0;
  for (const auto& entry : rows_) found |= entry.second;
  return found;
}

Rows SliceDoubts::of_any_weight() const {
  Rows found = 0;
  for (const auto& [key, rows] : rows_) found |= key.doubt != Doubt::unreadable ? rows : 0;
  return found;
}

// Every write to a mismatched row is recorded, so a block with no entry of its own is current.
Rows SliceDoubts::known_current(int position) const {
  if (is_merged_) return 0;
  return of(Doubt::mismatch) & ~(of(Doubt::no_witness, position) | of(Doubt::old, position) |
                                 of(Doubt::overwritten, position));
}

void SliceDoubts::remove_settled(Rows rows) {
  for (const auto& entry : rows_) {
    const Doubt doubt = entry.first.doubt;
    if (doubt != Doubt::unproven && doubt != Doubt::stranded) remove(entry.first, rows);
  }
}

// Removes the first run of `rows`, and returns it in the record's row numbers.
Range SliceDoubts::take_range(Rows& rows) const {
  const Range bytes = take_run(rows);
  return {range_.begin + bytes.begin / kBlockBytes, range_.begin + bytes.end / kBlockBytes};
}

void SliceDoubts::add(DoubtKey key, Rows rows) {
  if (rows != 0) rows_[key] |= rows;
  while (rows != 0) record_.insert(key, take_range(rows));
}

void SliceDoubts::remove(DoubtKey key, Rows rows) {
  const auto found = rows_.find(key);
  if (found == rows_.end()) return;
  rows &= found->second;
  found->second &= ~rows;
  while (rows != 0) record_.erase(key, take_range(rows));
}

}  // namespace gfraid
