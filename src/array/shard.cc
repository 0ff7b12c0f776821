#include "array/shard.h"

#include <algorithm>
#include <utility>

namespace gfraid {
namespace {

// Removes from sorted pieces those of the first slice, and returns them.
std::span<PlacedPiece> take_slice(std::span<PlacedPiece>& pieces) {
  size_t count = 1;
  while (count < pieces.size() && pieces[count].place.slice == pieces.front().place.slice) ++count;
  return std::exchange(pieces, pieces.subspan(count)).first(count);
}

void sort_by_slice(std::span<PlacedPiece> pieces) {
  const auto slice_of = [](const PlacedPiece& placed) { return placed.place.slice; };
  if (!std::ranges::is_sorted(pieces, {}, slice_of)) std::ranges::sort(pieces, {}, slice_of);
}

}  // namespace

Shard::Shard(Executor& executor, std::unique_ptr<ShardContext> context, IntentLog& intents,
             Handover::Shelf& shelf, const Geometry& geometry, const MemoryPlan& plan)
    : executor_(executor),
      context_(std::move(context)),
      intents_(intents),
      cache_(geometry, plan.cache_buffers, shelf),
      decoded_(plan.decoded_buffers),
      write_backs_(*context_, intents_, cache_, locks_, decoded_, pacer_, plan.shards) {}

Task<Errno> Shard::read(std::span<PlacedPiece> pieces) {
  GFRAID_CHECK_ON(executor_);
  sort_by_slice(pieces);
  RecycledVector<Errno> errors(pieces.size());
  TaskGroup reads;
  for (size_t i = 0; !pieces.empty(); ++i) reads.spawn(reader_.read(take_slice(pieces)), errors[i]);
  co_await reads.join();
  co_return std::ranges::max(errors);
}

// Reads on the caller's thread if the piece can come straight from its member, which saves two
// switches between threads.
Task<Errno> Shard::read_from_any_executor(PlacedPiece placed) {
  const std::span pieces(&placed, 1);
  // Test for a halt last: a failed write-back halts the array before its slice stops being pending.
  if (context_->verify || cache_.may_be_pending(placed.place.slice) ||
      context_->members.has_halted()) {
    co_return co_await on(executor_, reader_.read(pieces));
  }
  const std::shared_ptr<const Roster> roster = context_->members.roster();
  const bool done = co_await reader_.read_from_member(*roster, placed);
  if (done) co_return 0;
  co_return co_await on(executor_, reader_.read_whole_rows(pieces));
}

Task<bool> Shard::write_through_from(Shard& caller, std::span<const PlacedPiece> pieces) {
  GFRAID_CHECK_ON(caller.executor_);
  const uint64_t slice = pieces.front().place.slice;
  const bool is_borrowed = co_await locks_.try_borrow(slice, executor_);
  if (!is_borrowed) co_return false;
  Errno error = EAGAIN;
  if (!cache_.may_be_pending(slice)) {
    SliceUpdate update{.slice = slice, .priority = Priority::urgent};
    update.changes.resize(pieces.front().data_members);
    for (const PlacedPiece& placed : pieces) {
      Payload::Piece& piece = *placed.piece;
      Change& change = update.changes[placed.place.position];
      std::swap(change.buffer, piece.buffer);
      change.sectors.insert({piece.buffer_offset, piece.buffer_offset + piece.length});
    }
    ReadRetries retries(context_->timing);
    error = co_await update_slice(*caller.context_, update, retries);
    for (const PlacedPiece& placed : pieces) {
      std::swap(update.changes[placed.place.position].buffer, placed.piece->buffer);
    }
  }
  co_await locks_.give_back(slice, executor_);
  co_return error == 0 || context_->members.has_halted();
}

Task<> Shard::write(std::span<PlacedPiece> pieces, bool fua) {
  GFRAID_CHECK_ON(executor_);
  sort_by_slice(pieces);
  RecycledSet<uint64_t> slices;
  while (!pieces.empty()) {
    const std::span<PlacedPiece> part = take_slice(pieces);
    const uint64_t slice = part.front().place.slice;
    // While this waits, a write-back may take what the slice has in the cache.
    Permit permit;
    for (size_t needed = 0; permit.units() < (needed = cache_.buffers_needed(part));) {
      permit = {};
      permit = co_await cache_.reserve(needed);
    }
    cache_.insert(part, std::move(permit));
    write_backs_.start_whole(cache_.schedule_if_whole(slice));
    write_backs_.start_in_turn(cache_.schedule_overflow());
    if (fua) slices.insert(slice);
  }
  if (fua) co_await make_slices_safe(slices);
}

Task<RepairResult> Shard::repair(uint64_t slice, RepairMode mode, ReadRetries& retries) {
  co_await pacer_.turn();
  const SliceLocks::Lock lock = co_await locks_.acquire(slice, SliceLocks::Readers::admitted);
  decoded_.forget({slice, slice + 1});
  co_return co_await repair_slice(*context_, slice, mode, retries);
}

Task<> Shard::make_safe() {
  const RecycledSet<uint64_t> slices = write_backs_.pending([this](const SliceUpdate& update) {
    return context_->flushes_in_place || update.volatile_bytes() > 0;
  });
  co_await make_slices_safe(slices);
}

// A write-back with little that is volatile becomes intents too, since it may have far to go. For a
// larger one that would cost more than the wait.
Task<> Shard::make_slices_safe(const RecycledSet<uint64_t>& slices) {
  if (context_->flushes_in_place) co_return co_await write_backs_.finish(slices, Priority::urgent);
  write_backs_.start_windows(Priority::urgent);
  TaskGroup waits;
  for (const uint64_t slice : slices) {
    if (intents_.is_backed_up()) co_await intents_.sync();
    if (const WriteBack* running = write_backs_.find(slice)) {
      if (running->update->volatile_bytes() <= context_->pool.buffer_bytes()) {
        add_intents(*running->update);
      } else {
        waits.spawn(write_backs_.wait_for(slice));
      }
    }
    if (SliceUpdate* cached = cache_.find(slice)) add_intents(*cached);
  }
  co_await waits.join();
}

void Shard::add_intents(SliceUpdate& update) {
  const Geometry geometry = context_->members.roster()->geometry_of(update.slice);
  const Range width{0, geometry.slice_width_bytes()};
  for (int position = 0; position < geometry.data_members; ++position) {
    Change& change = update.changes[position];
    const uint64_t offset = geometry.volume_offset(update.slice, position);
    for (const Range run : std::exchange(change.volatile_sectors, {}).runs(width, true)) {
      update.last_intent =
          intents_.add_write(offset + run.begin, {change.buffer.data() + run.begin, run.size()});
    }
  }
}

RecycledSet<uint64_t> Shard::pending_within(Range slices) const {
  return write_backs_.pending(
      [slices](const SliceUpdate& update) { return slices.contains(update.slice); });
}

Task<> Shard::write_back(Range slices) {
  const RecycledSet<uint64_t> pending = pending_within(slices);
  co_await write_backs_.finish(pending, Priority::urgent);
}

Task<> Shard::write_back_intents() {
  const RecycledSet<uint64_t> pending =
      write_backs_.pending([](const SliceUpdate& update) { return update.last_intent != 0; });
  co_await write_backs_.finish(pending, Priority::write_back);
}

Task<std::vector<uint64_t>> Shard::list_pending(Range slices) {
  const RecycledSet<uint64_t> pending = pending_within(slices);
  co_return std::vector(pending.begin(), pending.end());
}

Task<> Shard::write_back_idle(bool with_intents) {
  GFRAID_CHECK_ON(executor_);
  write_backs_.start_in_turn(cache_.schedule_idle(with_intents));
  decoded_.forget({0, ~uint64_t{0}});
  co_return;
}

Task<> Shard::hold(Range slices) {
  co_await write_back(slices);
  co_await locks_.fence(slices);
  decoded_.forget(slices);
}

Task<> Shard::release() {
  GFRAID_CHECK_ON(executor_);
  locks_.lift_fence();
  co_return;
}

}  // namespace gfraid
