// The part of SliceImage that checks rows against their parities, and finds who is wrong.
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

// For rows in which a witness disagreed, and the block that was gone round has proved unreadable.
// Returns those from which nothing may be decoded.
Task<Rows> SliceImage::settle_doubts(const RowsByPosition& wanted) {
  Rows rows = 0;
  for (const Cell& cell : cells_) rows |= cell.rejected & doubted_ & missing_rows(wanted);
  for (int position = 0; position < geometry_.slots(); ++position) {
    valid_[position] &= ~(decoded_[position] & rows);
    decoded_[position] &= ~rows;
  }
  for (RowsByPosition reads{}; plan_every_read(rows, reads);) co_await read(reads);
  co_return co_await judge_all(rows, false);
}

Task<Rows> SliceImage::check(Rows rows, bool trust_data) {
  const int k = geometry_.data_members;
  bool is_sound = false;
  for (bool is_done = false; !is_done;) {
    // More than once if a member that is being replaced goes meanwhile: every witness counts.
    for (RowsByPosition reads{}; plan_every_read(rows, reads);) co_await read(reads);
    is_sound = co_await adds_up(rows);
    const Rows detoured = rows & detoured_rows();
    is_done = detoured == 0 || (is_sound && rows_with_at_least(k + 1, detoured) == detoured);
    if (is_done) witnessed_ = detoured;
    if (!is_sound) only_unable_ = true;
    if (!is_done || !is_sound) narrow_detour();
  }
  const bool lacks_witnesses = outage_ && rows_with_at_least(k + 1, rows) != rows;

  Rows undecided = 0;
  if (!is_sound) undecided = co_await judge_all(rows, trust_data);
  is_inconclusive_ = outage_may_pass() && (lacks_witnesses || undecided != 0);
  if (is_inconclusive_) co_return rows;
  const RowsByPosition nothing_more{};
  co_await load(nothing_more);
  co_return undecided;
}

// For those of `rows` that have a block to spare. The outputs are left to the caller.
std::vector<Coding> SliceImage::list_checks(Rows rows) {
  const int slots = geometry_.slots();
  std::vector<Coding> codings;
  while (rows != 0) {
    const int row = std::countr_zero(rows);
    const Rows alike = rows & rows_like(valid_, slots, row);
    rows &= ~alike;
    const std::vector<int> present = positions_with(valid_, slots, row);
    if (std::ssize(present) <= geometry_.data_members) continue;
    codings.push_back({bench_.coder.verifier(present), buffers(present), {}, alike});
  }
  return codings;
}

Task<bool> SliceImage::adds_up(Rows rows) {
  std::vector<Coding> codings = list_checks(rows);
  if (codings.empty()) co_return true;
  Buffer verdicts = bench_.pool.take();
  co_return co_await bench_.coder.gives_zeros(codings, verdicts, urgency_);
}

// Finds the rows that do not add up, and returns those of them that cannot be decided.
Task<Rows> SliceImage::judge_all(Rows rows, bool trust_data) {
  std::vector<Buffer> syndromes(geometry_.parity_members);
  std::vector<Coding> codings = list_checks(rows);
  for (Coding& coding : codings) {
    const size_t spare_blocks = coding.inputs.size() - geometry_.data_members;
    for (Buffer& syndrome : std::span(syndromes).first(spare_blocks)) {
      if (!syndrome) syndrome = bench_.pool.take();
      coding.outputs.push_back(&syndrome);
    }
  }
  co_await bench_.coder.run(codings, urgency_);

  Rows wrong = 0;
  for (const Coding& coding : codings) {
    for (const Buffer* syndrome : coding.outputs) wrong |= nonzero_rows(*syndrome, coding.rows);
  }
  Rows undecided = 0;
  while (wrong != 0) {
    const int row = take_row(wrong);
    const bool is_decided = co_await judge(row, syndromes, trust_data);
    if (!is_decided) undecided |= row_bit(row);
  }
  undecided_ |= undecided;
  co_return undecided;
}

// Rejects the wrong blocks of a row that does not add up. Returns false if it cannot tell which.
Task<bool> SliceImage::judge(int row, const std::vector<Buffer>& syndromes, bool trust_data) {
  const int k = geometry_.data_members;
  const std::vector<int> present = positions_with(valid_, geometry_.slots(), row);
  std::vector<std::span<const std::byte>> blocks(present.size() - k);
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i] = block_of(syndromes[i], row);

  const auto reject_parities = [&](bool is_damage) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (!is_zero(blocks[i])) reject(present[k + i], row, is_damage, true);
    }
  };
  if (bench_.regions.is_suspect(slice_)) {
    reject_parities(false);
    co_return true;
  }

  const std::optional<std::vector<int>> culprits = locate_damage(k, present, blocks);
  if (!culprits && outage_may_pass()) co_return false;
  const bool has_all_data = present[k - 1] < k;
  if (!culprits && trust_data && has_all_data) {
    reject_parities(true);
    co_return true;
  }
  if (!culprits) {
    bench_.findings.leave_undecided(geometry_, slice_, row);
    co_return false;
  }
  const uint64_t at = bytes_of_row(row).begin;
  for (const int position : *culprits) {
    Member& member = *cells_[position].source;
    bench_.findings.blame(member, offset_ + at);
    bool may_heal = true;
    if (heal_ && position < k) {
      may_heal = co_await bench_.findings.save(
          member, geometry_.volume_offset(slice_, position) + at, block_of(buffer(position), row));
    }
    reject(position, row, true, may_heal);
  }
  co_return true;
}

}  // namespace gfraid
