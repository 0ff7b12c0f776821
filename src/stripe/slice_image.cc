// The part of SliceImage that reads, decodes and heals. slice_plan.cc decides what to read, and
// slice_check.cc, slice_proof.cc and slice_witness.cc decide which blocks to trust.
#include "stripe/slice_image.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/signal.h"

namespace gfraid {

SliceImage::SliceImage(ShardContext& context, const Roster& roster, uint64_t slice, Options options)
    : context_(context),
      roster_(roster),
      geometry_(roster.geometry_of(slice)),
      slice_(slice),
      offset_(slice * geometry_.slice_width_bytes()),
      priority_(options.priority),
      urgency_(urgency_of(priority_)),
      heal_(options.heals && !context.ledger.is_read_only()),
      trusts_parity_(options.trusts_parity || context.trusts_parity),
      is_blank_(options.is_blank),
      is_shared_(options.is_shared),
      is_missed_(context.regions.is_missed(slice)),
      doubts_(context.doubts, geometry_, slice),
      sums_(geometry_, slice,
            is_blank_ || options.ignores_sums ? nullptr : context.checksums.table_for(slice),
            context.checksums.table() != nullptr),
      // A detour decodes, which needs the parity to be in sync.
      may_detour_(options.may_detour && !context.regions.needs_resync(slice)),
      cells_(geometry_.slots()) {
  GFRAID_CHECK(slice < geometry_.slices());
  for (int position = 0; position < geometry_.slots(); ++position) {
    cells_[position].rejected = doubts_.of(Doubt::no_witness, position);
    if (options.trusts_old_data) cells_[position].rejected &= ~doubts_.of(Doubt::old, position);
  }
}

// A member that is catching up can serve any slice in which it has missed no write.
Member* SliceImage::source_of(int position) const {
  Member* source = roster_.source(slice_, position);
  return source != nullptr || is_missed_ ? source : roster_.returned(slice_, position);
}

Buffer& SliceImage::buffer(int position) {
  Buffer& buffer = cells_[position].buffer;
  if (!buffer) buffer = context_.pool.take();
  return buffer;
}

RecycledVector<const Buffer*> SliceImage::buffers(std::span<const int> positions) {
  RecycledVector<const Buffer*> found(positions.size());
  std::ranges::transform(positions, found.begin(), [this](int at) { return &buffer(at); });
  return found;
}

bool SliceImage::has_met_bad_sectors() const {
  return std::ranges::any_of(cells_, &Cell::bad_sectors);
}

// Adds the blocks that await healing, which must be decoded even if the caller does not want them.
RowsByPosition SliceImage::with_damage(RowsByPosition wanted) const {
  for (int position = 0; position < geometry_.slots(); ++position) {
    wanted[position] |= cells_[position].to_heal;
  }
  return wanted;
}

Task<Rows> SliceImage::load(const RowsByPosition& wanted) {
  co_await gather(wanted);
  for (Rows failing = 0; (failing = rows_with_a_failing_block()) != 0;) {
    if (is_shared_) co_return failing;
    if ((failing & ~examined_) == 0) {
      refute(failing);
      break;
    }
    co_await examine(failing & ~examined_);
    co_await gather(wanted);
  }
  blame_disproved_blocks();
  co_await heal();
  co_return missing_rows(wanted);
}

// Reads and decodes, and checks the rows that are already known to need it.
Task<> SliceImage::gather(const RowsByPosition& wanted) {
  RowsByPosition needed = with_damage(wanted);
  for (bool is_done = false; !is_done;) {
    for (RowsByPosition reads{}; plan_reads(needed, reads); needed = with_damage(wanted)) {
      co_await read(reads);
    }
    is_done = co_await detour_holds(needed);
    if (!is_done) narrow_detour();
  }
  if (const Rows rows = rows_to_examine(needed); rows != 0) {
    co_await examine(rows);
    needed = with_damage(wanted);
  }
  if (undecided_ != 0 && !trusts_parity_) {
    for (Rows& rows : needed) rows &= ~undecided_;
  }
  if (may_decode()) co_await decode(needed);
}

Rows SliceImage::missing_rows(const RowsByPosition& wanted) const {
  Rows missing = 0;
  for (int position = 0; position < geometry_.slots(); ++position) {
    missing |= wanted[position] & ~valid_[position];
  }
  return missing;
}

Task<> SliceImage::read(const RowsByPosition& reads) {
  TaskGroup group;
  if (sums_.needs_fetch()) group.spawn(sums_.fetch(priority_));
  for (int position = 0; position < geometry_.slots(); ++position) {
    if (reads[position] != 0) group.spawn(read(position, reads[position]));
  }
  co_await group.join();
}

// After a read is abandoned, the next plan decides whether to ask that member again.
Task<> SliceImage::read(int position, Rows rows) {
  Member* source = source_of(position);
  if (source == nullptr) co_return;
  cells_[position].source = source;
  sums_.forget(position, rows);
  Rows failed = 0;
  while (rows != 0) {
    const Range run = take_run(rows);
    Errno error = 0;
    if (is_blank_) {
      std::memset(buffer(position).data() + run.begin, 0, run.size());
    } else {
      error = co_await source->read(buffer(position), offset_, run, priority_, detour_.patience);
    }
    if (error != 0) planned_with_.reset();
    if (error == kAbandoned) co_return;
    (error == 0 ? valid_[position] : failed) |= rows_of(run);
  }
  // Do not keep the client waiting. The member has noted the failed read, and ReadRepair will
  // diagnose it in the background.
  if (detour_.patience == Patience::brief) cells_[position].undiagnosed |= std::exchange(failed, 0);
  if (failed != 0) co_await diagnose(position, failed);
}

// Tells bad sectors from an outage of the whole member. A block counts as a bad sector only if its
// member can read elsewhere both before and after the block fails.
Task<> SliceImage::diagnose(int position, Rows failed) {
  Member& member = *cells_[position].source;
  const uint64_t first = offset_ + bytes_of_row(std::countr_zero(failed)).begin;
  bool works = !member.health().is_unreadable();
  if (works) works = co_await member.reads_elsewhere(first);
  // Retry block by block, so that a bad sector costs only one row.
  for (Rows rows = works ? failed : 0; rows != 0;) {
    const int row = take_row(rows);
    const Errno error =
        co_await member.read_alone(buffer(position), offset_, bytes_of_row(row), priority_);
    if (error != 0) continue;
    valid_[position] |= row_bit(row);
    failed &= ~row_bit(row);
  }
  if (works && failed != 0) works = co_await member.reads_elsewhere(first);
  if (member.has_failed()) co_return;

  if (works) {
    cells_[position].bad_sectors |= failed;
    for (Rows rows = failed; rows != 0;) {
      member.health().note_bad_sector(offset_ + bytes_of_row(take_row(rows)).begin);
    }
  } else {
    cells_[position].reads_nothing = true;
    outage_ = std::min(outage_.value_or(Duration::max()), member.health().unreadable_for());
  }
  member.count_read_errors(works ? std::popcount(failed) : 1);
  const Rows rescued = co_await read_from_successor(position, failed);
  failed &= ~rescued;
  // A resync must rewrite a parity that it cannot read, since that may be out of sync.
  const bool may_heal =
      works || (position >= geometry_.data_members && context_.regions.needs_resync(slice_));
  while (failed != 0) reject(position, take_row(failed), true, may_heal);
}

// During a replacement, the new member may have a copy of what the old one can no longer read.
// Returns those of `rows` that it supplied.
Task<Rows> SliceImage::read_from_successor(int position, Rows rows) {
  Rows found = 0;
  for (Member* member : roster_.targets(slice_, position)) {
    if (member == cells_[position].source || !member->holds(slice_)) continue;
    while (rows != 0) {
      const int row = take_row(rows);
      const Errno error =
          co_await member->read_alone(buffer(position), offset_, bytes_of_row(row), priority_);
      if (error == 0) found |= row_bit(row);
    }
  }
  valid_[position] |= found;
  cells_[position].bad_sectors &= ~found;
  co_return found;
}

// Where parity is not in sync, a decoded block may differ from what its member holds. If that
// member is only unreadable for a while, reads could later return both values. So decoding waits
// for the member, and at the deadline drops it, as if it had hung.
bool SliceImage::may_decode() {
  const int k = geometry_.data_members;
  const std::span<const Cell> data = std::span(cells_).first(k);
  if (!outage_ || std::ranges::none_of(data, &Cell::reads_nothing) ||
      !context_.regions.needs_resync(slice_)) {
    return true;
  }
  // During a growth the array needs more members than this slice may.
  const auto works = [this](const Member* member) {
    return member->is_active() && !member->health().is_unreadable() &&
           std::ranges::none_of(cells_, [member](const Cell& cell) {
             return cell.source == member && cell.reads_nothing;
           });
  };
  int working = 0;
  for (int slot = 0; slot < roster_.geometry().slots(); ++slot) {
    if (std::ranges::any_of(roster_.in_slot(slot), works)) ++working;
  }
  if (outage_may_pass() || working < roster_.geometry().data_members) return false;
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

  RecycledVector<Coding> codings;
  while (rows != 0) {
    const int row = std::countr_zero(rows);
    const Rows alike = rows & rows_like(valid_, slots, row) & rows_like(missing, slots, row);
    rows &= ~alike;
    Positions known = positions_with(valid_, slots, row);
    if (std::ssize(known) < geometry_.data_members) continue;
    GFRAID_CHECK(trusts_parity_ || (alike & undecided_) == 0);  // Rule 10.
    known.resize(geometry_.data_members);

    const Positions outputs = positions_with(missing, slots, row);
    add_decoding(codings, alike, known, outputs);
    for (const int position : outputs) {
      valid_[position] |= alike;
      decoded_[position] |= alike;
    }
  }
  co_await context_.coder.run(codings, urgency_);
  sums_.collect();
}

void SliceImage::add_decoding(RecycledVector<Coding>& codings, Rows rows, const Positions& known,
                              const Positions& outputs) {
  Coding& coding = codings.emplace_back();
  coding = {context_.coder.decoder(known, outputs), buffers(known), {}, rows};
  for (const int position : outputs) coding.outputs.push_back(&buffer(position));
  Positions all = known;
  all.insert(all.end(), outputs.begin(), outputs.end());
  sums_.watch(coding, std::move(all));
}

void SliceImage::forget_decoded(Rows rows) {
  for (int position = 0; position < geometry_.slots(); ++position) {
    valid_[position] &= ~(decoded_[position] & rows);
    decoded_[position] &= ~rows;
  }
}

// These writes need no log: they put back what the rest of the row already implies.
Task<> SliceImage::heal() {
  TaskGroup group;
  for (int position = 0; position < geometry_.slots(); ++position) {
    Cell& cell = cells_[position];
    const Rows rows = cell.to_heal & valid_[position] & ~undecided_;
    cell.to_heal &= ~rows;
    if (rows != 0) group.spawn(heal(cell, rows));
  }
  co_await group.join();
}

// Where parity is not in sync, the rest of the row cannot reproduce a block. So there the block
// gets an ordinary write, which either succeeds or fails the member.
Task<> SliceImage::heal(Cell& cell, Rows rows) {
  const bool needs_resync = context_.regions.needs_resync(slice_);
  GFRAID_CHECK(heal_ && cell.source != nullptr);
  GFRAID_CHECK((rows & ~examined_) == 0);  // Rule 17: the row has been checked first.
  has_written_ = true;
  while (rows != 0) {
    const Range run = take_run(rows);
    const Rows damaged = rows_of(run) & cell.damaged;
    if (needs_resync || damaged != rows_of(run)) {
      co_await cell.source->write(cell.buffer, offset_, run, priority_);
      context_.history.note_unlogged({slice_, slice_ + 1}, context_.flusher.ticket());
    }
    if (damaged == 0) continue;
    const bool is_healed = co_await cell.source->rewrite(cell.buffer, offset_, run);
    if (!is_healed) continue;
    cell.healed |= damaged;
    damage_.healed_blocks += std::popcount(damaged);
  }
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
