#include "journal/journal.h"

#include <mutex>

#include "format/wire.h"

namespace gfraid {

// Spinning disks get one lane, since they do best with few commits that are long.
Journal::Journal(Metadata& metadata, std::span<Executor* const> executors)
    : members_(metadata.members),
      ledger_(metadata.ledger),
      flusher_(metadata.flusher),
      map_store_(metadata.map_store),
      checksums_(metadata.checksums) {
  const bool is_rotational = members_.roster()->is_rotational();
  for (const Executor* executor : executors.first(is_rotational ? 1 : executors.size())) {
    lanes_.emplace_back(*executor, is_rotational);
  }
}

void Journal::open() {
  GFRAID_CHECK(!may_hold(ticket()));
  const std::shared_ptr<const Label> label = ledger_.committed();
  const std::lock_guard lock(mutex_);
  space_ = LogSpace(label->log_area(), label->log_epoch);
  most_update_bytes_ = space_.half_bytes() - kBlockBytes;
}

Task<Errno> Journal::rearrange(LabelEdit edit) {
  const Permit turn = co_await rearranging_.acquire();
  const auto set_rearranging = [this](bool is_rearranging) {
    const std::lock_guard lock(mutex_);
    is_rearranging_ = is_rearranging;
  };
  set_rearranging(true);
  Errno error = co_await checkpoint();
  const Permit no_checkpoint = co_await retiring_.acquire();
  if (error == 0) error = co_await ledger_.commit(edit);
  if (error == 0) open();
  set_rearranging(false);
  co_return error;
}

Journal::Lane& Journal::own_lane() {
  for (Lane& lane : lanes_) {
    if (lane.executor.is_current()) return lane;
  }
  return lanes_.front();
}

Task<Errno> Journal::apply(LoggedUpdate update) {
  GFRAID_CHECK(!ledger_.is_read_only());
  for (MemberWrite& write : update.writes) {
    if (write.buffer != nullptr && !write.crc) write.crc = crc32c(write.bytes());
  }
  Lane& lane = own_lane();
  CommitQueue::Entry entry{update};
  lane.queue.push(entry);
  for (bool leads = true; leads;) {
    leads = co_await lane.queue.wait_for_turn(entry);
    if (leads) co_await lead(lane);
  }
  GFRAID_CHECK(entry.result.has_value());
  co_return *entry.result;
}

// Commits as many of the lane's waiting updates as the log has room for.
Task<> Journal::lead(Lane& lane) {
  co_await yield();  // Lets other coroutines on this executor join the commit.
  CommitQueue::Entries entries = lane.queue.waiting();
  GroupCommit group;
  Errno error = co_await enter(group, entries);
  lane.queue.take(entries.size());
  const Instant began = Executor::current().now();
  if (error == 0) error = co_await write_records(group, lane);
  const bool is_slow = lane.queue.note_write_time(Executor::current().now() - began);

  // Where commits are slow, latecomers had better wait for the next large one.
  const bool keeps_turn = is_slow && group.priority() != Priority::urgent;
  if (!keeps_turn) lane.queue.step_down();
  if (error == 0) error = co_await prove_and_place(group);
  if (keeps_turn) lane.queue.step_down();
  if (group.sequence() != 0) placed_.finish(group.sequence());
  lane.queue.finish(entries, error);
}

// Gives the commit its number and its room, and drops from `waiting` the updates that it leaves.
Task<Errno> Journal::enter(GroupCommit& group, CommitQueue::Entries& waiting) {
  while (true) {
    bool has_turned = false;
    bool must_wait = false;
    size_t count = 0;
    {
      const std::lock_guard lock(mutex_);
      must_wait = is_rearranging_;
      if (!must_wait) count = try_to_enter(group, waiting);
      has_turned = !must_wait && count == 0 && !space_.is_empty();
      if (has_turned) turn();
      // Any update fits into a half.
      GFRAID_CHECK(must_wait || count > 0 || has_turned || !space_.is_free());
    }
    if (count > 0) {
      waiting.resize(count);
      co_return 0;
    }
    if (must_wait) {
      const Permit afterwards = co_await rearranging_.acquire();
    } else if (has_turned) {
      co_await on(ledger_.home(), start_retiring());
    } else if (const Errno error = co_await retire_old_epochs(); error != 0) {
      co_return error;
    }
  }
}

size_t Journal::try_to_enter(GroupCommit& group, const CommitQueue::Entries& waiting) {
  if (!space_.is_free()) return 0;
  size_t count = 0;
  while (count < waiting.size() && group.add(waiting[count]->update, space_)) ++count;
  if (count > 0) group.enter(space_, ++sequence_, whole_.level());
  return count;
}

// Failures are committed to the label before and after the write. Otherwise recovery would trust a
// member that this commit skipped or failed on.
Task<Errno> Journal::write_records(GroupCommit& group, Lane& lane) {
  Errno error = co_await ledger_.commit_failures();
  if (error == 0) co_await group.write_records(lane.headers);
  if (error == 0) error = co_await ledger_.commit_failures();
  whole_.finish(group.sequence());
  co_return error;
}

Task<Errno> Journal::prove_and_place(const GroupCommit& group) {
  co_await whole_.reach(group.sequence());
  if (members_.has_halted()) co_return EIO;  // An earlier commit may have ended unwritten.
  if (group.needs_seal()) co_await seal(group);
  GFRAID_CHECK(whole_.level() >= group.sequence());  // Rule 2.
  co_await group.write_in_place();
  co_return 0;
}

// One seal serves all the commits that are waiting. Seals are written one at a time, so that none
// overwrites a later one.
Task<> Journal::seal(const GroupCommit& group) {
  {
    const std::lock_guard lock(mutex_);
    if (group.sequence() <= sealed_through_) co_return;
    if (to_seal_ == nullptr || to_seal_->sequence() < group.sequence()) to_seal_ = &group;
  }
  const Permit turn = co_await sealing_.acquire();
  const GroupCommit* latest = nullptr;
  {
    const std::lock_guard lock(mutex_);
    if (group.sequence() <= sealed_through_) co_return;
    latest = to_seal_;
  }
  co_await latest->seal(seal_blocks_);
  const std::lock_guard lock(mutex_);
  sealed_through_ = latest->sequence();
  if (to_seal_ == latest) to_seal_ = nullptr;
}

// The trace is an empty commit on every member.
Task<Errno> Journal::flush_unlogged() {
  const uint64_t needed = unlogged_writes_;
  if (traced_writes_ >= needed) co_return 0;
  const Permit turn = co_await tracing_.acquire();
  if (traced_writes_ >= needed) co_return 0;
  const uint64_t unlogged = unlogged_writes_;
  const std::shared_ptr<const Roster> roster = members_.roster();
  RecycledVector<MemberWrite> nothing;
  for (const auto& member : roster->members()) nothing.push_back({member.get()});
  const LoggedUpdate trace{nothing};
  Errno error = co_await apply(trace);
  if (error == 0) error = co_await flusher_.flush();
  if (error == 0) traced_writes_ = unlogged;
  co_return error;
}

Task<Errno> Journal::flush() {
  const uint64_t ticket = flusher_.ticket();
  const Errno error = co_await flush_unlogged();
  if (error != 0) co_return error;
  co_return co_await flusher_.flush(ticket);
}

Task<Errno> Journal::checkpoint() {
  const uint64_t ticket = flusher_.ticket();
  const uint64_t unlogged = unlogged_writes_;
  {
    const std::lock_guard lock(mutex_);
    if (sequence_ != turned_at_ || traced_writes_ < unlogged) turn();
  }
  Errno error = co_await retire_old_epochs();
  if (error == 0) error = co_await flusher_.flush(ticket);
  if (error == 0) traced_writes_ = unlogged;
  co_return error;
}

void Journal::turn() {
  space_.turn();
  turned_at_ = sequence_;
}

// If that fails the array has halted, which every later commit finds out.
Task<> Journal::start_retiring() {
  background_.spawn(ignoring_result(retire_old_epochs()));
  co_return;
}

Task<Errno> Journal::retire_old_epochs() {
  const Permit turn = co_await retiring_.acquire();
  uint64_t epoch = 0;
  uint64_t last = 0;
  {
    const std::lock_guard lock(mutex_);
    if (!space_.has_old_epochs()) co_return 0;
    epoch = space_.epoch();
    last = turned_at_;
  }
  co_await placed_.reach(last);
  const uint64_t written = flusher_.ticket();
  Errno error = co_await checksums_.save();
  if (error == 0) error = co_await flusher_.flush(written);
  if (error == 0) error = co_await map_store_.save();
  if (error == 0) error = co_await ledger_.begin_log_epoch(epoch);
  if (error != 0) co_return error;

  GFRAID_CHECK(placed_.level() >= last && flusher_.has_flushed(written) &&
               ledger_.committed()->log_epoch == epoch);  // Rule 3.
  const std::lock_guard lock(mutex_);
  space_.retire_before(epoch);
  retired_through_ = last;
  co_return 0;
}

}  // namespace gfraid
