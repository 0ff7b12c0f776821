#include "array/shard.h"

#include <algorithm>

namespace gfraid {

Task<Errno> Shard::read(std::span<PlacedPiece> pieces) {
  GFRAID_CHECK_ON(executor_);
  const auto slice_of = [](const PlacedPiece& placed) { return placed.place.slice; };
  std::ranges::sort(pieces, {}, slice_of);
  RecycledVector<Errno> errors(pieces.size());
  TaskGroup reads;
  for (auto first = pieces.begin(); first != pieces.end();) {
    const auto last = std::ranges::upper_bound(first, pieces.end(), slice_of(*first), {}, slice_of);
    reads.spawn(reader_.read(std::span(first, last)), errors[first - pieces.begin()]);
    first = last;
  }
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

Task<> Shard::write(std::span<PlacedPiece> pieces, bool write_through) {
  GFRAID_CHECK_ON(executor_);
  RecycledSet<uint64_t> slices;
  for (const PlacedPiece& placed : pieces) {
    co_await cache_.insert(placed.place, *placed.piece);
    for (const uint64_t whole : cache_.schedule_if_whole(placed.place.slice)) start(whole);
    start_soon(cache_.schedule_overflow());
    if (write_through) slices.insert(placed.place.slice);
  }
  if (write_through) co_await write_back_all(slices);
}

Task<RepairResult> Shard::repair(uint64_t slice, RepairMode mode, ReadRetries& retries) {
  co_await pacer_.turn();
  const SliceLocks::Lock lock = co_await locks_.acquire(slice, SliceLocks::Readers::admitted);
  co_return co_await repair_slice(*context_, slice, mode, retries);
}

Task<> Shard::write_back(Range slices) {
  GFRAID_CHECK_ON(executor_);
  RecycledSet<uint64_t> pending;
  for (const auto& entry : write_backs_) pending.insert(entry.first);
  for (const uint64_t slice : cache_.slices()) pending.insert(slice);
  std::erase_if(pending, [slices](uint64_t slice) { return !slices.contains(slice); });
  co_await write_back_all(pending);
}

Task<> Shard::write_back_idle() {
  GFRAID_CHECK_ON(executor_);
  start_soon(cache_.schedule_idle());
  co_return;
}

Task<> Shard::hold(Range slices) {
  co_await write_back(slices);
  co_await locks_.fence(slices);
}

Task<> Shard::release(Range slices) {
  GFRAID_CHECK_ON(executor_);
  context_->history.mark_logged(slices, context_->journal.checkpoint_count());
  locks_.lift_fence();
  co_return;
}

void Shard::start(uint64_t slice) {
  background_.spawn(write_back_slice(slice, Priority::write_back));
}

void Shard::start_soon(const std::vector<uint64_t>& scheduled) {
  for (const uint64_t slice : scheduled) background_.spawn(write_back_in_turn(slice));
}

Task<> Shard::write_back_in_turn(uint64_t slice) {
  co_await pacer_.turn();
  co_await write_back_slice(slice, Priority::write_back);
}

Task<> Shard::write_back_all(const RecycledSet<uint64_t>& slices) {
  TaskGroup group;
  for (const uint64_t slice : slices) group.spawn(write_back_slice(slice, Priority::urgent));
  co_await group.join();
}

Task<> Shard::write_back_slice(uint64_t slice, Priority priority) {
  const Permit place = co_await write_back_places_.acquire();
  const SliceLocks::Lock lock = co_await locks_.acquire(slice);
  std::optional<StripeCache::Contents> contents = cache_.take(slice);
  if (!contents) co_return;
  contents->update.priority = priority;
  GFRAID_CHECK(!write_backs_.contains(slice));
  write_backs_[slice] = {&contents->update, ++write_back_count_};
  ReadRetries retries(context_->timing);
  Errno error = co_await update_slice(*context_, contents->update, retries);
  if (error == EAGAIN) error = co_await retry_update(contents->update, retries);
  GFRAID_CHECK(error == 0 || error == ENOSPC || context_->members.has_halted());
  write_backs_.erase(slice);
  if (error != ENOSPC) co_return;
  context_->members.halt(
      fmt::format("{} has stopped writing: it has more unreadable ranges than its label can list. "
                  "Copy off what is left with: gfraid dump",
                  context_->ledger.name()));
}

Task<Errno> Shard::retry_update(SliceUpdate& update, ReadRetries& retries) {
  const Timing& timing = context_->timing;
  // Outlast loss_wait(), so that bad sectors end in a lost range and not in a halt.
  const Instant last_chance =
      executor_.now() + std::max(timing.stall_timeout, 2 * timing.loss_wait());
  Errno error = EAGAIN;
  while (error == EAGAIN) {
    co_await sleep_for(retries.next_pause());
    if (executor_.now() > last_chance) {
      context_->members.halt(fmt::format(
          "{0} has failed: a write has waited too long for members that cannot be read. It has "
          "stopped writing, so nothing is destroyed. See which they are with: gfraid status {0}",
          context_->ledger.name()));
    }
    error = co_await update_slice(*context_, update, retries);
  }
  co_return error;
}

}  // namespace gfraid
