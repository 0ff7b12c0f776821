// The part of SliceImage that checks rows against their parities, and locates the wrong blocks.
#include "format/wire.h"
#include "stripe/locate.h"
#include "stripe/slice_image.h"

namespace gfraid {
namespace {

std::span<const std::byte> block_of(const Buffer& buffer, int row) {
  return {buffer.data() + bytes_of_row(row).begin, kBlockBytes};
}

// Those of `rows` that are not all zeros.
Rows nonzero_rows(const Buffer& buffer, Rows rows) {
  Rows found = 0;
  while (rows != 0) {
    const int row = take_row(rows);
    if (!is_zero(block_of(buffer, row))) found |= row_bit(row);
  }
  return found;
}

}  // namespace

Task<> SliceImage::check(Rows rows) {
  co_await examine(rows);
  if (is_inconclusive_) co_return;
  const RowsByPosition nothing_more{};
  co_await load(nothing_more);
}

// The rows that must be checked before they are decoded. Either the row is on record as unsure, or
// the result will be written to a member, or a detour's witness disagreed and the avoided block
// then proved unreadable.
Rows SliceImage::rows_to_examine(const RowsByPosition& wanted) const {
  Rows rows = doubts_.unsure();
  for (const Cell& cell : cells_) rows |= cell.to_heal | (cell.rejected & witness_failed_);
  return rows == 0 ? 0 : rows & missing_rows(wanted) & ~examined_;
}

// Reads every block of `rows` that a detour does not spare. Returns whether they all agree.
Task<bool> SliceImage::read_and_compare(Rows rows) {
  const int k = geometry_.data_members;
  bool is_sound = false;
  for (bool is_done = false; !is_done;) {
    // Repeats if a member that is being replaced leaves meanwhile, since every block is evidence.
    for (RowsByPosition reads{}; plan_every_read(rows, reads);) co_await read(reads);
    is_sound = co_await parity_matches(rows);
    const Rows detoured = rows & detoured_rows();
    const bool is_whole_truth = is_sound && (detoured & rows_that_hide_an_error(valid_)) == 0;
    is_done = detoured == 0 || (is_whole_truth && rows_with_at_least(k + 1, detoured) == detoured);
    if (is_done) witnessed_ |= detoured;
    if (!is_sound) only_unable_ = true;
    if (!is_done || !is_sound) narrow_detour();
  }
  co_return is_sound;
}

// The sums judge the rows that they can, and the parities the rest.
Task<> SliceImage::examine(Rows rows) {
  const int k = geometry_.data_members;
  bool is_sound = false;
  Rows proven = 0;
  for (bool is_done = false; !is_done;) {
    forget_decoded(rows);
    is_sound = co_await read_and_compare(rows);
    proven = co_await prove(rows, is_sound);
    const Rows needs_more = rows & ~proven & witnessed_ & (sums_.covered() | disproved_rows());
    witnessed_ &= ~needs_more;
    is_done = needs_more == 0;
    if (!is_done) narrow_detour();
  }
  const Rows decodable = rows_with_at_least(k, rows);
  const Rows refuted =
      rows & ~proven & ((sums_.covered() & decodable) | (disproved_rows() & ~decodable));
  const Rows compared = rows_with_at_least(k + 1, rows) | proven;
  examined_ |= rows;
  compared_ |= compared;
  refuted_ |= refuted;

  // An unsure row with no block to spare stays undecided, unless it is only torn and all its data
  // was read: a cut harms the parity, not the data.
  undecided_ |= rows & ~compared & doubts_.unsure() & ~(doubts_.only_torn() & rows_with_all_data());
  undecided_ |= refuted | (rows & ~proven & rows_that_hide_an_error(valid_));
  if (!is_sound) undecided_ |= co_await locate_all_bad_blocks(rows & ~proven & ~undecided_);
  is_inconclusive_ = outage_may_pass() && (compared != rows || (undecided_ & rows) != 0);
  if (!is_inconclusive_ && (undecided_ & rows) != 0) co_await consult_old_blocks(undecided_ & rows);
}

// The unsure rows whose check proves nothing, because an overwritten block is not `present`.
//
// A read-modify-write of a wrong block passes its error on to the parities. Say that D holds d + e
// where the parity expects d. Writing n adds n + d + e to the parity, which then expects n + e.
// Without D the rest of the row agrees, and decodes D as n + e, a value that it never had.
Rows SliceImage::rows_that_hide_an_error(const RowsByPosition& present) const {
  Rows rows = 0;
  for (int position = 0; position < geometry_.data_members; ++position) {
    rows |= doubts_.of(Doubt::overwritten, position) & ~present[position];
  }
  return rows & doubts_.unsure();
}

// Parity checks for those of `rows` that have more than k blocks. The caller sets the outputs.
RecycledVector<Coding> SliceImage::list_checks(Rows rows) {
  const int slots = geometry_.slots();
  RecycledVector<Coding> codings;
  while (rows != 0) {
    const int row = std::countr_zero(rows);
    const Rows alike = rows & rows_like(valid_, slots, row);
    rows &= ~alike;
    const Positions present = positions_with(valid_, slots, row);
    if (std::ssize(present) <= geometry_.data_members) continue;
    codings.push_back(
        {context_.coder.verifier(geometry_.data_members, present), buffers(present), {}, alike});
  }
  return codings;
}

Task<bool> SliceImage::parity_matches(Rows rows) {
  RecycledVector<Coding> codings = list_checks(rows);
  if (codings.empty()) co_return true;
  Buffer verdicts = context_.pool.take();
  for (Coding& coding : codings) {
    sums_.watch(coding, positions_with(valid_, slots(), std::countr_zero(coding.rows)));
  }
  const bool matches = co_await context_.coder.gives_zeros(codings, verdicts, urgency_);
  sums_.collect();
  co_return matches;
}

Task<> SliceImage::compute_syndromes(RecycledVector<Coding>& codings, Syndromes& syndromes) {
  syndromes.resize(geometry_.parity_members);
  for (Coding& coding : codings) {
    const size_t spare_blocks = coding.inputs.size() - geometry_.data_members;
    for (Buffer& syndrome : std::span(syndromes).first(spare_blocks)) {
      if (!syndrome) syndrome = context_.pool.take();
      coding.outputs.push_back(&syndrome);
    }
  }
  co_await context_.coder.run(codings, urgency_);
}

// Locates the wrong blocks in the rows that fail their parity check. Returns the rows in which
// that is impossible.
Task<Rows> SliceImage::locate_all_bad_blocks(Rows rows) {
  Syndromes syndromes;
  RecycledVector<Coding> codings = list_checks(rows);
  co_await compute_syndromes(codings, syndromes);

  Rows wrong = 0;
  for (const Coding& coding : codings) {
    for (const Buffer* syndrome : coding.outputs) wrong |= nonzero_rows(*syndrome, coding.rows);
  }
  Rows undecided = 0;
  while (wrong != 0) {
    const int row = take_row(wrong);
    const bool is_decided = co_await locate_bad_blocks(row, syndromes);
    if (!is_decided) undecided |= row_bit(row);
  }
  co_return undecided;
}

// Rejects the wrong blocks of a row that does not add up. Returns false if it cannot tell which.
Task<bool> SliceImage::locate_bad_blocks(int row, const Syndromes& syndromes) {
  const int k = geometry_.data_members;
  const Positions present = positions_with(valid_, geometry_.slots(), row);
  const bool is_torn = (doubts_.only_torn() & row_bit(row)) != 0;
  const bool is_unsure = (doubts_.unsure() & row_bit(row)) != 0;
  if (is_torn && present[k - 1] >= k) co_return false;
  if (is_torn || (!is_unsure && context_.regions.needs_resync(slice_))) {
    for (size_t i = k; i < present.size(); ++i) {
      if (!is_zero(block_of(syndromes[i - k], row))) reject(present[i], row, false, true);
    }
    co_return true;
  }

  const std::optional<std::vector<int>> culprits = find_culprits(row, present, syndromes);
  if (!culprits) co_return false;
  for (const int position : *culprits) co_await mark_corrupt(position, row);
  co_return true;
}

std::optional<std::vector<int>> SliceImage::find_culprits(int row, std::span<const int> present,
                                                          const Syndromes& syndromes) const {
  const int k = geometry_.data_members;
  std::vector<std::span<const std::byte>> blocks(present.size() - k);
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i] = block_of(syndromes[i], row);
  std::optional<std::vector<int>> culprits = locate_damage(k, present, blocks);
  if (!culprits) return std::nullopt;
  GFRAID_CHECK(2 * culprits->size() <= blocks.size());

  // The first release marked doubtful blocks by inverting them. Two such blocks can look like
  // damage to a third, which then always seems wrong by the same value in every byte.
  if (context_.ledger.committed()->may_have_inverted_blocks &&
      is_any_off_by_a_constant(k, present, blocks, culprits->size())) {
    return std::nullopt;
  }
  const auto is_overwritten = [&](int position) {
    return (doubts_.of(Doubt::overwritten, position) & doubts_.unsure() & row_bit(row)) != 0;
  };
  const auto fits_its_sum = [&](int position) {
    return (sums_.known(position) & valid_[position] & row_bit(row)) != 0;
  };
  if (std::ranges::any_of(*culprits, is_overwritten)) return std::nullopt;
  if (std::ranges::any_of(*culprits, fits_its_sum)) return std::nullopt;
  return culprits;
}

Task<> SliceImage::mark_corrupt(int position, int row) {
  blame(position, row);
  co_await save(position, row);
  reject(position, row, true, true);
}

void SliceImage::blame(int position, int row) {
  context_.corruption_log.blame(*cells_[position].source, offset_ + bytes_of_row(row).begin);
  cells_[position].corrupt |= row_bit(row);
}

// Saves a copy of a data block that is about to be healed. Its buffer must still hold the bytes
// that were read from the member.
Task<> SliceImage::save(int position, int row) {
  if (!heal_ || position >= geometry_.data_members) co_return;
  const uint64_t volume_offset =
      geometry_.volume_offset(slice_, position) + bytes_of_row(row).begin;
  co_await context_.corruption_log.save(*cells_[position].source, volume_offset,
                                        block_of(buffer(position), row));
}

}  // namespace gfraid
