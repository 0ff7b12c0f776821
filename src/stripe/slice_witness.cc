// The part of SliceImage that uses *old* blocks as extra evidence: the blocks of a member that is
// catching up, and those on record as `no_witness`. Any of them may be stale, and stale blocks
// agree with each other, so they could outvote current ones. A verdict that uses them is therefore
// accepted only if at least k current blocks are found right.
#include "stripe/slice_image.h"

namespace gfraid {

// Tries to decide the undecided `rows` with the help of old blocks. Records the rest as mismatches.
Task<> SliceImage::consult_old_blocks(Rows rows) {
  const int k = geometry_.data_members;
  const Rows decodable = rows_with_at_least(k, rows & ~refuted_);
  const RowsByPosition old = co_await read_old_blocks(decodable);
  for (Rows rest = decodable; rest != 0;) {
    const int row = take_row(rest);
    const Positions positions = positions_with(old, geometry_.slots(), row);
    bool is_decided = false;
    if (positions.size() > 1) is_decided = co_await locate_with_old_blocks(row, positions);
    for (size_t i = 0; i < positions.size() && !is_decided; ++i) {
      is_decided = co_await locate_with_old_blocks(row, Positions(1, positions[i]));
    }
    if (is_decided) undecided_ &= ~row_bit(row);
  }
  report_mismatches(rows & undecided_);

  for (int position = 0; position < k; ++position) {
    valid_[position] |= old[position] & undecided_ & doubts_.known_current(position);
  }
}

void SliceImage::report_mismatches(Rows rows) {
  rows &= ~doubts_.unsure();
  record_mismatches(rows);
  while (rows != 0) context_.corruption_log.report_undecided(geometry_, slice_, take_row(rows));
}

// Also marks the data blocks of members that are absent or not yet rebuilt. Such a member may have
// missed a write already, and its block must not be taken for current later.
void SliceImage::record_mismatches(Rows rows) {
  const bool is_written = context_.regions.is_written(slice_);
  for (int position = 0; position < geometry_.data_members && is_written; ++position) {
    const Member* source = source_of(position);
    if (source != nullptr && (source->is_active() || source->has_returned())) continue;
    doubts_.add(source == nullptr ? Doubt::no_witness : Doubt::old, position, rows);
  }
  doubts_.add(Doubt::mismatch, rows);
}

Task<RowsByPosition> SliceImage::read_old_blocks(Rows rows) {
  RowsByPosition old{};
  for (int position = 0; position < geometry_.slots(); ++position) {
    Member* member = source_of(position);
    Rows wanted = rows & ~valid_[position];
    if (member != nullptr) wanted &= doubts_.of(Doubt::no_witness, position);
    if (member == nullptr) member = roster_.returned(slice_, position);
    while (member != nullptr && wanted != 0) {
      const int row = take_row(wanted);
      cells_[position].source = member;
      sums_.forget(position, row_bit(row));
      const Errno error =
          co_await member->read_alone(buffer(position), offset_, bytes_of_row(row), priority_);
      if (error == 0) old[position] |= row_bit(row);
    }
  }
  co_return old;
}

// Checks the row again with the old blocks at `old_positions` added. Returns whether it is decided.
Task<bool> SliceImage::locate_with_old_blocks(int row, Positions old_positions) {
  Positions present = positions_with(valid_, geometry_.slots(), row);
  // In a torn row no current block may be blamed: healing it would undo or complete a write, and so
  // change data that a client may have read since the cut.
  const size_t most_culprits =
      (doubts_.only_torn() & row_bit(row)) != 0 ? 0 : present.size() - geometry_.data_members;
  RowsByPosition heard = valid_;
  for (const int position : old_positions) heard[position] |= row_bit(row);
  if ((rows_that_hide_an_error(heard) & row_bit(row)) != 0) co_return false;
  present = positions_with(heard, geometry_.slots(), row);

  Syndromes syndromes;
  RecycledVector<Coding> codings(1);
  codings[0] = {
      context_.coder.verifier(geometry_.data_members, present), buffers(present), {}, row_bit(row)};
  co_await compute_syndromes(codings, syndromes);
  std::optional<std::vector<int>> culprits = find_culprits(row, present, syndromes);
  if (!culprits) co_return false;
  std::erase_if(*culprits, [&](int position) { return (valid_[position] & row_bit(row)) == 0; });
  if (culprits->size() > most_culprits) co_return false;
  for (const int position : *culprits) co_await mark_corrupt(position, row);
  compared_ |= row_bit(row);
  co_return true;
}

Task<> SliceImage::reject_untrusted_blocks() {
  const Rows untrusted = doubts_.of(Doubt::no_witness) & ~undecided_;
  const Rows rows = rows_with_at_least(geometry_.data_members, untrusted) | (untrusted & compared_);
  if (rows == 0) co_return;
  const RowsByPosition old = co_await read_old_blocks(rows);
  for (int position = 0; position < geometry_.slots(); ++position) {
    if (source_of(position) == nullptr || cells_[position].source == nullptr) continue;
    for (Rows rest = rows & doubts_.of(Doubt::no_witness, position); rest != 0;) {
      const int row = take_row(rest);
      const bool is_worth_saving = (old[position] & ~sums_.known(position) & row_bit(row)) != 0;
      if (is_worth_saving) co_await save(position, row);
      reject(position, row, true, true);
    }
  }
}

}  // namespace gfraid
