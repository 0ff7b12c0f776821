// The part of SliceImage that judges blocks by their checksums (Rule 29).
//
// A row is *covered* if every data block's sum is known, and *proven* once it has data that fits
// them all. Its parities then have no say: whichever disagrees is wrong, however many do. A row is
// *refuted* if a block fails its sum, and nothing that can be decoded fits either.
#include <algorithm>

#include "format/wire.h"
#include "stripe/slice_image.h"

namespace gfraid {

// Returns the proven rows, whose data is then in memory. In every one of `rows`, rejects the blocks
// that fail their sums. `is_sound` says that the blocks that were read agree with each other.
Task<Rows> SliceImage::prove(Rows rows, bool is_sound) {
  Rows at_once = co_await prove_with_first_choice(rows & sums_.covered());
  Rows with_a_sum = 0;
  for (int position = 0; position < geometry_.data_members; ++position)
    with_a_sum |= sums_.known(position);
  bool has_other_sums = false;
  if ((rows & ~at_once & with_a_sum) != 0) has_other_sums = co_await sums_.confirm(priority_);
  const Rows covered = rows & sums_.covered();
  if (has_other_sums) {
    forget_decoded(rows);
    at_once = co_await prove_with_first_choice(covered);
  }
  reject_disproved_blocks(rows & ~at_once);
  Rows later = 0;
  if (covered != at_once) later = co_await prove_with_any_choice(covered & ~at_once);
  const Rows to_check = is_sound ? later : at_once | later;
  if (to_check != 0) co_await reject_wrong_parities(to_check);
  co_return at_once | later;
}

// The usual case costs one pass, which also gives the parities that a rebuild will ask for.
Task<Rows> SliceImage::prove_with_first_choice(Rows rows) {
  const int k = geometry_.data_members;
  Rows proven = 0;
  while (rows != 0) {
    const int row = std::countr_zero(rows);
    const Rows alike = rows & rows_like(valid_, slots(), row);
    rows &= ~alike;
    Positions known = positions_with(valid_, slots(), row);
    if (std::ssize(known) < k) continue;
    known.resize(k);
    Positions outputs;
    for (int position = 0; position < slots() && known.back() >= k; ++position) {
      const bool is_wanted = position < k || !roster_.targets(slice_, position).empty();
      if (is_wanted && (valid_[position] & row_bit(row)) == 0) outputs.push_back(position);
    }
    proven |= co_await decode_if_it_fits(alike, known, outputs);
  }
  co_return proven;
}

// Old blocks take part too, since the sums show whether they are still right. There are at most 70
// choices: 4 of 8 parities.
Task<Rows> SliceImage::prove_with_any_choice(Rows rows) {
  const int k = geometry_.data_members;
  RowsByPosition usable = co_await read_old_blocks(rows);
  for (int position = 0; position < slots(); ++position) {
    if (position < k && usable[position] != 0) {
      usable[position] &= ~sums_.failing(position, buffer(position), usable[position]);
      valid_[position] |= usable[position];
      decoded_[position] |= usable[position];
    }
    usable[position] |= valid_[position];
  }

  Rows proven = 0;
  while (rows != 0) {
    const int row = std::countr_zero(rows);
    const Rows alike = rows & rows_like(usable, slots(), row);
    rows &= ~alike;
    Positions data;
    Positions missing;
    Positions parities;
    for (int position = 0; position < slots(); ++position) {
      const bool is_usable = (usable[position] & row_bit(row)) != 0;
      if (position < k) (is_usable ? data : missing).push_back(position);
      if (position >= k && is_usable) parities.push_back(position);
    }
    for (unsigned choice = 0; choice < 1U << parities.size() && (alike & ~proven) != 0; ++choice) {
      if (std::popcount(choice) != std::ssize(missing)) continue;
      Positions known = data;
      for (size_t i = 0; i < parities.size(); ++i) {
        if ((choice >> i & 1) != 0) known.push_back(parities[i]);
      }
      proven |= co_await decode_if_it_fits(alike & ~proven, known, missing);
    }
  }
  co_return proven;
}

// Returns those of `rows` whose data then fits every sum. Only there do the outputs become valid.
Task<Rows> SliceImage::decode_if_it_fits(Rows rows, Positions known, Positions outputs) {
  if (!outputs.empty()) {
    RecycledVector<Coding> codings;
    add_decoding(codings, rows, known, outputs);
    co_await context_.coder.run(codings, urgency_);
    sums_.collect();
  }
  for (int position = 0; position < geometry_.data_members; ++position) {
    rows &= ~sums_.failing(position, buffer(position), rows);
  }
  for (const int position : outputs) {
    valid_[position] |= rows;
    decoded_[position] |= rows;
  }
  co_return rows;
}

// A member is blamed only once the right block has been found, since the table may be what is
// wrong.
void SliceImage::reject_disproved_blocks(Rows rows) {
  for (int position = 0; position < geometry_.data_members; ++position) {
    if ((rows & verbatim(position)) == 0) continue;
    Rows wrong = sums_.failing(position, buffer(position), rows & verbatim(position));
    cells_[position].disproved |= wrong;
    while (wrong != 0) reject(position, take_row(wrong), false, true);
  }
}

void SliceImage::blame_disproved_blocks() {
  for (int position = 0; position < geometry_.data_members; ++position) {
    Cell& cell = cells_[position];
    for (Rows rows = cell.disproved & valid_[position] & ~cell.corrupt; rows != 0;) {
      const int row = take_row(rows);
      blame(position, row);
      cell.damaged |= row_bit(row);
      ++damage_.found_blocks;
    }
  }
}

// Where the row is on record as torn or overwritten, a wrong parity is not its member's fault.
Task<> SliceImage::reject_wrong_parities(Rows rows) {
  const int k = geometry_.data_members;
  const Rows excused = doubts_.of(Doubt::torn) | doubts_.of(Doubt::overwritten);
  Syndromes syndromes;
  RecycledVector<Coding> codings = list_checks(rows);
  co_await compute_syndromes(codings, syndromes);
  while (rows != 0) {
    const int row = take_row(rows);
    const Positions present = positions_with(valid_, slots(), row);
    for (size_t i = k; i < present.size(); ++i) {
      if (is_zero({syndromes[i - k].data() + bytes_of_row(row).begin, kBlockBytes})) continue;
      const bool is_damage = (excused & row_bit(row)) == 0;
      if (is_damage) blame(present[i], row);
      reject(present[i], row, is_damage, true);
    }
  }
}

Task<RowsByPosition> SliceImage::read_disproved_blocks(RowsByPosition wanted) {
  for (int position = 0; position < slots(); ++position) {
    Cell& cell = cells_[position];
    wanted[position] &= cell.disproved & ~valid_[position];
    for (Rows rows = wanted[position]; rows != 0;) {
      const int row = take_row(rows);
      sums_.forget(position, row_bit(row));
      const Errno error =
          co_await cell.source->read_alone(cell.buffer, offset_, bytes_of_row(row), priority_);
      if (error != 0) wanted[position] &= ~row_bit(row);
    }
  }
  co_return wanted;
}

Rows SliceImage::disproved_rows() const {
  Rows rows = 0;
  for (const Cell& cell : cells_) rows |= cell.disproved;
  return rows;
}

// The last gate: nothing leaves the image that fails its sum, wherever it came from.
Rows SliceImage::rows_with_a_failing_block() {
  Rows rows = 0;
  for (int position = 0; position < geometry_.data_members; ++position) {
    if (valid_[position] != 0) rows |= sums_.failing(position, buffer(position), valid_[position]);
  }
  return rows;
}

// For rows that have been examined, to no avail.
void SliceImage::refute(Rows rows) {
  forget_decoded(rows);
  reject_disproved_blocks(rows);
  undecided_ |= rows;
  refuted_ |= rows;
  is_inconclusive_ |= outage_may_pass();
  if (!is_inconclusive_) report_mismatches(rows);
}

}  // namespace gfraid
