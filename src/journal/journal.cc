#include "journal/journal.h"

#include "format/wire.h"

namespace gfraid {

Task<Errno> Journal::apply(std::span<MemberWrite> writes, Priority priority) {
  GFRAID_CHECK(!ledger_.is_read_only());
  for (MemberWrite& write : writes) {
    if (write.buffer != nullptr) write.crc = crc32c(write.bytes());
  }
  CommitQueue::Update update{writes, priority == Priority::urgent};
  queue_.push(update);
  for (bool leads = true; leads;) {
    leads = co_await queue_.wait_for_turn(update);
    if (leads) co_await lead();
  }
  GFRAID_CHECK(update.result.has_value());  // Rule 2.
  if (update.result == 0) co_await write_in_place(writes, priority);
  co_return *update.result;
}

// Writes that skipped the log leave their trace in it as an empty commit on every member.
Task<Errno> Journal::flush() {
  if (const uint64_t unlogged = unlogged_writes_; traced_writes_ < unlogged) {
    const std::shared_ptr<const Roster> roster = members_.roster();
    RecycledVector<MemberWrite> nothing;
    for (const auto& member : roster->members()) nothing.push_back({member.get()});
    const Errno error = co_await apply(nothing, Priority::urgent);
    if (error != 0) co_return error;
    traced_writes_ = unlogged;
  }
  co_return co_await flusher_.flush();
}

// Commits as many of the waiting updates as the log has room for. If none fits, checkpoints.
Task<> Journal::lead() {
  co_await yield();  // Lets other coroutines on this executor join the commit.
  const Permit turn = co_await writing_.acquire();
  const std::shared_ptr<const Label> label = ledger_.committed();
  const RecycledVector<const CommitQueue::Update*> waiting = queue_.waiting();
  GroupCommit group(logs_, label->log_bytes);
  size_t count = 0;
  while (count < waiting.size() && group.add(waiting[count]->writes)) ++count;

  Errno error = 0;
  if (count > 0) {
    error = co_await commit(group, label->log_epoch);
  } else {
    GFRAID_CHECK(sequence_ > 0);  // Any update fits into an empty log.
    error = co_await empty_log();
    if (error != 0) count = waiting.size();
  }
  queue_.finish_turn(count, error, unapplied_);
}

// Failures are committed to the label before and after the write. Otherwise recovery would trust a
// member that this commit skipped or failed on.
Task<Errno> Journal::commit(GroupCommit& group, uint64_t epoch) {
  Errno error = co_await ledger_.commit_failures();
  if (error != 0) co_return error;
  co_await group.write(epoch, ++sequence_);
  error = co_await ledger_.commit_failures();
  if (error == 0) co_await group.seal();
  co_return error;
}

Task<Errno> Journal::checkpoint() {
  Permit turn = co_await writing_.acquire();
  if (sequence_ > 0 || traced_writes_ != unlogged_writes_) co_return co_await empty_log();
  turn = {};
  co_return co_await flusher_.flush();
}

Task<Errno> Journal::empty_log() {
  const Permit all_applied = co_await unapplied_.acquire(unapplied_.capacity());
  const uint64_t unlogged = unlogged_writes_;
  const uint64_t ticket = flusher_.ticket();
  const uint64_t epoch = ledger_.committed()->log_epoch;
  Errno error = co_await flusher_.flush(ticket);
  if (error == 0) error = co_await ledger_.begin_log_epoch();
  if (error != 0) co_return error;

  GFRAID_CHECK(flusher_.has_flushed(ticket) && ledger_.committed()->log_epoch != epoch);  // Rule 3.
  traced_writes_ = unlogged;
  sequence_ = 0;
  for (MemberLog& log : logs_) log.used_bytes = 0;
  ++checkpoint_count_;
  co_return 0;
}

}  // namespace gfraid
