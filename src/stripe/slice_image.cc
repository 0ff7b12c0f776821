#include "stripe/slice_image.h"

#include <algorithm>
#include <utility>

#include "format/wire.h"
#include "runtime/signal.h"
#include "stripe/locate.h"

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

SliceImage::SliceImage(Workbench& bench, const Roster& roster, uint64_t slice, Manner manner)
    : bench_(bench),
      roster_(roster),
      geometry_(roster.geometry()),
      slice_(slice),
      offset_(slice * geometry_.slice_width_bytes()),
      priority_(manner.priority),
      urgency_(urgency_of(priority_)),
      heal_(manner.heals && !bench.ledger.is_read_only()),
      // Parity that is not in sync says nothing about a block.
      may_detour_(manner.may_detour && !bench.regions.is_suspect(slice)),
      cells_(geometry_.slots()) {}

Buffer& SliceImage::buffer(int position) {
  Buffer& buffer = cells_[position].buffer;
  if (!buffer) buffer = bench_.pool.take();
  return buffer;
}

std::vector<const Buffer*> SliceImage::buffers(std::span<const int> positions) {
  std::vector<const Buffer*> found(positions.size());
  std::ranges::transform(positions, found.begin(), [this](int at) { return &buffer(at); });
  return found;
}

bool SliceImage::has_met_bad_sectors() const {
  return std::ranges::any_of(cells_, &Cell::bad_sectors);
}

// Healing a block takes its right contents, wanted or not.
RowsByPosition SliceImage::with_damage(RowsByPosition wanted) const {
  for (int position = 0; position < geometry_.slots(); ++position) {
    wanted[position] |= cells_[position].to_heal;
  }
  return wanted;
}

Task<Rows> SliceImage::load(const RowsByPosition& wanted) {
  RowsByPosition needed = with_damage(wanted);
  for (bool is_done = false; !is_done;) {
    for (RowsByPosition reads{}; plan_reads(needed, reads); needed = with_damage(wanted)) {
      co_await read(reads);
    }
    is_done = co_await detour_holds(needed);
    if (!is_done) stop_detouring();
  }
  if (may_decode()) {
    co_await decode(needed);
    co_await heal();
  }
  co_return missing_rows(wanted);
}

Rows SliceImage::missing_rows(const RowsByPosition& wanted) const {
  Rows missing = 0;
  for (int position = 0; position < geometry_.slots(); ++position) {
    missing |= wanted[position] & ~valid_[position];
  }
  return missing;
}

int SliceImage::cost(const RowsByPosition& wanted) {
  RowsByPosition reads{};
  plan_reads(wanted, reads);
  int blocks = 0;
  for (int position = 0; position < geometry_.slots(); ++position) {
    blocks += std::popcount(reads[position]);
  }
  return blocks;
}

// The rows that are not in memory, and that its member may have.
Rows SliceImage::obtainable(int position) const {
  if (roster_.source(slice_, position) == nullptr) return 0;
  return ~(cells_[position].rejected | valid_[position]);
}

// Of those, the ones that the detour goes round.
Rows SliceImage::withheld(int position) const {
  const Rows rows = detour_.avoided[position] ? ~Rows{0} : cells_[position].passed_over;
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
  return rows & ~witnessed_;
}

// Those of `rows` in which that many blocks have been read.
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
  if (!may_detour_ || std::exchange(planned_with_, always_witness) == always_witness) return;
  detour_ = plan_detour(roster_, slice_, always_witness || bench_.findings.has_undecided_rows());
}

void SliceImage::stop_detouring() {
  may_detour_ = false;
  detour_ = {};
  for (Cell& cell : cells_) cell.passed_over = 0;
}

// Whether every wanted block can be had, and trusted, without those that are withheld.
Task<bool> SliceImage::detour_holds(const RowsByPosition& wanted) {
  const Rows missing = missing_rows(wanted);
  if (missing == 0) co_return true;
  const int k = geometry_.data_members;
  const Rows to_decode = missing & detoured_rows();
  const Rows to_witness = rows_to_witness(wanted);
  if (rows_with_at_least(k, to_decode) != to_decode ||
      rows_with_at_least(k + 1, to_witness) != to_witness) {
    co_return false;
  }
  if (to_witness == 0) co_return true;
  const bool agree = co_await adds_up(to_witness);
  if (agree) witnessed_ |= to_witness;
  co_return agree;
}

// What is wanted, and in rows where some of that is not to be read, enough more to make k blocks
// and any witness. Returns whether there is anything to read.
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

Task<> SliceImage::read(const RowsByPosition& reads) {
  TaskGroup group;
  for (int position = 0; position < geometry_.slots(); ++position) {
    if (reads[position] != 0) group.spawn(read(position, reads[position]));
  }
  co_await group.join();
}

// After a read is abandoned, the next plan decides whether to ask that member again.
Task<> SliceImage::read(int position, Rows rows) {
  Member* source = roster_.source(slice_, position);
  if (source == nullptr) co_return;
  cells_[position].source = source;
  Rows failed = 0;
  while (rows != 0) {
    const Range run = take_run(rows);
    const Errno error =
        co_await source->read(buffer(position), offset_, run, priority_, detour_.patience);
    if (error != 0) planned_with_.reset();
    if (error == kAbandoned) co_return;
    (error == 0 ? valid_[position] : failed) |= rows_of(run);
  }
  // The member's health has a note of it, so it is looked into while nobody waits.
  if (detour_.patience == Patience::brief) cells_[position].passed_over |= std::exchange(failed, 0);
  if (failed != 0) co_await look_into(position, failed);
}

// A block is a bad sector only if its member reads others both before and after it fails.
Task<> SliceImage::look_into(int position, Rows failed) {
  Member& member = *cells_[position].source;
  const uint64_t first = offset_ + bytes_of_row(std::countr_zero(failed)).begin;
  bool works = !member.health().is_unreadable();
  if (works) works = co_await member.reads_elsewhere(first);
  // Block by block, so that a bad sector costs one row.
  for (Rows rows = works ? failed : 0; rows != 0;) {
    const int row = take_row(rows);
    const Errno error =
        co_await member.read(buffer(position), offset_, bytes_of_row(row), priority_);
    if (error != 0) continue;
    valid_[position] |= row_bit(row);
    failed &= ~row_bit(row);
  }
  if (works && failed != 0) works = co_await member.reads_elsewhere(first);
  if (member.has_failed()) co_return;

  if (works) {
    cells_[position].bad_sectors |= failed;
  } else {
    cells_[position].reads_nothing = true;
    outage_ = std::min(outage_.value_or(Duration::max()), member.health().unreadable_for());
  }
  member.count_read_errors(works ? std::popcount(failed) : 1);
  // A resync has to write a parity that it cannot compare.
  const bool may_heal =
      works || (position >= geometry_.data_members && bench_.regions.is_suspect(slice_));
  while (failed != 0) reject(position, take_row(failed), true, may_heal);
}

// Where parity is not in sync, what is decoded may not be what a member holds that cannot be read
// at present, and the two must not both count later. So it is waited for, and then dropped, as a
// hung one would be.
bool SliceImage::may_decode() {
  const int k = geometry_.data_members;
  const std::span<const Cell> data = std::span(cells_).first(k);
  if (!outage_ || std::ranges::none_of(data, &Cell::reads_nothing) ||
      !bench_.regions.is_suspect(slice_)) {
    return true;
  }
  int working = 0;
  for (int position = 0; position < geometry_.slots(); ++position) {
    const Member* source = roster_.source(slice_, position);
    if (source != nullptr && !source->health().is_unreadable() && !cells_[position].reads_nothing) {
      ++working;
    }
  }
  if (outage_may_pass() || working < k) return false;
  for (const Cell& cell : data) {
    if (cell.reads_nothing) cell.source->fail(FailureCause::read_error, EIO);
  }
  return true;
}

Task<> SliceImage::decode(const RowsByPosition& wanted) {
  const int slots = geometry_.slots();
  RowsByPosition missing{};
  Rows rows = 0;
  for (int position = 0; position < slots; ++position) {
    rows |= missing[position] = wanted[position] & ~valid_[position];
  }

  std::vector<Coding> codings;
  while (rows != 0) {
    const int row = std::countr_zero(rows);
    const Rows alike = rows & rows_like(valid_, slots, row) & rows_like(missing, slots, row);
    rows &= ~alike;
    std::vector<int> known = positions_with(valid_, slots, row);
    if (std::ssize(known) < geometry_.data_members) continue;
    known.resize(geometry_.data_members);

    const std::vector<int> outputs = positions_with(missing, slots, row);
    Coding& coding = codings.emplace_back();
    coding = {bench_.coder.decoder(known, outputs), buffers(known), {}, alike};
    for (const int position : outputs) {
      coding.outputs.push_back(&buffer(position));
      valid_[position] |= alike;
      decoded_[position] |= alike;
    }
  }
  co_await bench_.coder.run(codings, urgency_);
}

// These writes need no log: they put back what the rest of the row already implies.
Task<> SliceImage::heal() {
  TaskGroup group;
  for (int position = 0; position < geometry_.slots(); ++position) {
    Cell& cell = cells_[position];
    const Rows rows = cell.to_heal & valid_[position];
    cell.to_heal &= ~rows;
    if (rows != 0) group.spawn(heal(cell, rows));
  }
  co_await group.join();
}

// Where parity is not in sync, the rest of the row does not stand in for a block. So there the
// write must succeed, or its member fail.
Task<> SliceImage::heal(Cell& cell, Rows rows) {
  const bool is_suspect = bench_.regions.is_suspect(slice_);
  while (rows != 0) {
    const Range run = take_run(rows);
    const Rows damaged = rows_of(run) & cell.damaged;
    if (is_suspect || damaged != rows_of(run)) {
      co_await cell.source->write(cell.buffer, offset_, run, priority_);
    }
    if (damaged == 0) continue;
    const bool is_healed = co_await cell.source->rewrite(cell.buffer, offset_, run);
    if (!is_healed) continue;
    damage_.healed_blocks += std::popcount(damaged);
    cell.source->health().count_bad_sectors(std::popcount(damaged & cell.bad_sectors));
  }
}

Task<Rows> SliceImage::check(Rows rows, bool trust_data) {
  const int k = geometry_.data_members;
  bool is_sound = false;
  for (bool is_done = false; !is_done;) {
    // More than once if a member that is being replaced goes meanwhile: every witness counts.
    for (RowsByPosition reads{}; plan_every_read(rows, reads);) co_await read(reads);
    is_sound = co_await adds_up(rows);
    witnessed_ = is_sound ? rows_with_at_least(k + 1, rows & detoured_rows()) : 0;
    is_done = witnessed_ == (rows & detoured_rows());
    if (!is_done || !is_sound) stop_detouring();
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

void SliceImage::reject(int position, int row, bool is_damage, bool may_heal) {
  Cell& cell = cells_[position];
  valid_[position] &= ~row_bit(row);
  cell.rejected |= row_bit(row);
  if (heal_ && may_heal) cell.to_heal |= row_bit(row);
  if (!is_damage) return;
  cell.damaged |= row_bit(row);
  ++damage_.found_blocks;
}

}  // namespace gfraid
