// The part of SliceImage that decides which blocks to read, and which members to avoid.
#include <utility>

#include "stripe/slice_image.h"

namespace gfraid {

int SliceImage::cost(const RowsByPosition& wanted) {
  RowsByPosition reads{};
  plan_reads(wanted, reads);
  int blocks = 0;
  for (int position = 0; position < geometry_.slots(); ++position) {
    blocks += std::popcount(reads[position]);
  }
  return blocks;
}

// The rows that are not in memory, and could be read from the member at `position`. Rows that a
// witness has confirmed are excluded: a block read now would be the only unchecked one in its row.
Rows SliceImage::obtainable(int position) const {
  if (source_of(position) == nullptr) return 0;
  return ~(cells_[position].rejected | valid_[position] | witnessed_);
}

// The obtainable rows that the detour avoids reading.
Rows SliceImage::withheld(int position) const {
  const Rows rows = detour_.avoided[position] ? ~Rows{0} : cells_[position].undiagnosed;
  return rows == 0 ? 0 : rows & obtainable(position);
}

Rows SliceImage::detoured_rows() const {
  Rows rows = 0;
  for (int position = 0; position < geometry_.slots(); ++position) rows |= withheld(position);
  return rows;
}

Rows SliceImage::rows_to_witness(const RowsByPosition& wanted) const {
  Rows rows = 0;
  for (int position = 0; position < geometry_.slots(); ++position) {
    if (!detour_.needs_no_witness[position]) rows |= wanted[position] & withheld(position);
  }
  return rows;
}

Rows SliceImage::rows_with_all_data() const {
  Rows rows = ~Rows{0};
  for (int position = 0; position < geometry_.data_members; ++position) rows &= verbatim(position);
  return rows;
}

Rows SliceImage::rows_with_at_least(int blocks, Rows rows) const {
  Rows found = 0;
  while (rows != 0) {
    const Rows row = row_bit(take_row(rows));
    int count = 0;
    for (int position = 0; position < geometry_.slots(); ++position) {
      if ((verbatim(position) & row) != 0) ++count;
    }
    if (count >= blocks) found |= row;
  }
  return found;
}

void SliceImage::replan(bool always_witness) {
  const DetourLimits limits{always_witness || doubts_.unsure() != 0, only_unable_};
  if (may_detour_ && std::exchange(planned_with_, limits) != limits) {
    detour_ = plan_detour(roster_, slice_, limits);
  }
}

// The first call limits the detour to members that cannot be read at all. The second ends it, as
// does any call after a witness has disagreed.
void SliceImage::narrow_detour() {
  if (std::exchange(only_unable_, true) || witness_failed_ != 0) may_detour_ = false;
  detour_ = {};
  for (Cell& cell : cells_) cell.undiagnosed = 0;
}

// Whether every wanted block can be read, or decoded and trusted, without the withheld blocks.
Task<bool> SliceImage::detour_holds(const RowsByPosition& wanted) {
  const Rows missing = missing_rows(wanted);
  if (missing == 0) co_return true;
  const int k = geometry_.data_members;
  const Rows to_decode = missing & detoured_rows();
  if ((to_decode & (undecided_ | rows_that_hide_an_error(valid_))) != 0) co_return false;
  const Rows to_witness = rows_to_witness(wanted);
  if (rows_with_at_least(k, to_decode) != to_decode ||
      rows_with_at_least(k + 1, to_witness) != to_witness) {
    co_return false;
  }
  if (to_witness == 0) co_return true;
  const bool agree = co_await parity_matches(to_witness);
  (agree ? witnessed_ : witness_failed_) |= to_witness;
  co_return agree;
}

// Fills `reads` with the wanted blocks. In a row where one of them has to be decoded, adds enough
// others to make k, or k + 1 if a witness is needed. Returns whether there is anything to read.
bool SliceImage::plan_reads(const RowsByPosition& wanted, RowsByPosition& reads) {
  replan(false);
  Rows any = 0;
  Rows to_decode = 0;
  for (int position = 0; position < geometry_.slots(); ++position) {
    any |= reads[position] = wanted[position] == 0 ? 0 : wanted[position] & readable(position);
    to_decode |= wanted[position] & ~(valid_[position] | reads[position]);
  }
  const Rows to_witness = to_decode != 0 ? rows_to_witness(wanted) : 0;
  while (to_decode != 0) {
    const Rows row = row_bit(take_row(to_decode));
    int lacking = geometry_.data_members + ((to_witness & row) != 0 ? 1 : 0);
    for (int position = 0; position < geometry_.slots(); ++position) {
      if (((verbatim(position) | reads[position]) & row) != 0) --lacking;
    }
    for (int position = 0; position < geometry_.slots() && lacking > 0; ++position) {
      if ((readable(position) & ~reads[position] & row) == 0) continue;
      any |= reads[position] |= row;
      --lacking;
    }
  }
  return any != 0;
}

bool SliceImage::plan_every_read(Rows rows, RowsByPosition& reads) {
  replan(true);
  Rows any = 0;
  for (int position = 0; position < geometry_.slots(); ++position) {
    any |= reads[position] = rows & readable(position);
  }
  return any != 0;
}

}  // namespace gfraid
