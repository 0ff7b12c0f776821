#include "journal/journal.h"

#include <algorithm>

#include "format/wire.h"

namespace gfraid {
namespace {

// A commit costs each member a header block, which this many updates make small.
constexpr size_t kAmpleUpdates = 96;
constexpr Duration kLinger = std::chrono::microseconds(500);

}  // namespace

Task<Errno> Journal::apply(std::span<MemberWrite> writes, Priority priority) {
  for (MemberWrite& write : writes) {
    if (write.buffer != nullptr) write.crc = crc32c(write.bytes());
  }
  Update update{writes, priority == Priority::urgent};
  co_await on(ledger_.home(), log(update));
  if (*update.logged == 0) co_await write_in_place(writes, priority);
  co_return *update.logged;
}

// The trace of unlogged writes is an empty commit on every member.
Task<Errno> Journal::flush() {
  if (const uint64_t unlogged = unlogged_writes_; traced_writes_ < unlogged) {
    const std::shared_ptr<const Roster> roster = members_.roster();
    std::vector<MemberWrite> nothing;
    for (const auto& member : roster->members()) nothing.push_back({member.get()});
    const Errno error = co_await apply(nothing, Priority::urgent);
    if (error != 0) co_return error;
    traced_writes_ = unlogged;
  }
  co_return co_await flusher_.flush();
}

Task<> Journal::log(Update& update) {
  waiting_.push_back(&update);
  if (update.urgent || waiting_.size() >= kAmpleUpdates) group_is_ready_.notify_all();
  while (!update.logged) {
    if (busy_) {
      co_await idle_.wait();
      continue;
    }
    busy_ = true;
    co_await gather();
    co_await commit_group();
    busy_ = false;
    idle_.notify_all();
  }
}

// Waits for as long as more updates keep coming and nobody is in a hurry.
Task<> Journal::gather() {
  co_await yield();
  for (size_t seen = 0; seen < waiting_.size() && waiting_.size() < kAmpleUpdates;) {
    if (std::ranges::any_of(waiting_, &Update::urgent)) break;
    seen = waiting_.size();
    co_await group_is_ready_.wait_for(kLinger);
  }
}

Task<> Journal::commit_group() {
  GroupCommit group(fill_, ledger_.label().log_bytes);
  size_t count = 0;
  while (count < waiting_.size() && group.add(waiting_[count]->writes)) ++count;

  Errno error = 0;
  if (count == 0) {
    error = co_await empty_log();
    if (error == 0) co_return;
    count = waiting_.size();
  }
  // Recovery would trust a member that the commit skips or fails on, unless it is dropped first.
  if (error == 0) error = co_await ledger_.commit_failures();
  if (error == 0) {
    co_await group.write(ledger_.label().log_epoch, ++sequence_);
    error = co_await ledger_.commit_failures();
    if (error == 0) co_await group.seal();
  }
  for (; count > 0; --count) {
    Update* update = waiting_.front();
    waiting_.pop_front();
    update->unapplied = co_await unapplied_.acquire();
    update->logged = error;
  }
}

Task<Errno> Journal::checkpoint_in_turn() {
  while (busy_) co_await idle_.wait();
  if (sequence_ == 0 && traced_writes_ == unlogged_writes_) co_return co_await flusher_.flush();
  busy_ = true;
  const Errno error = co_await empty_log();
  busy_ = false;
  idle_.notify_all();
  co_return error;
}

Task<Errno> Journal::empty_log() {
  const Permit all_applied = co_await unapplied_.acquire(unapplied_.capacity());
  const uint64_t unlogged = unlogged_writes_;
  Errno error = co_await flusher_.flush();
  if (error != 0) co_return error;
  error = co_await ledger_.begin_log_epoch();
  if (error != 0) co_return error;
  traced_writes_ = unlogged;
  sequence_ = 0;
  fill_.fill(0);
  ++checkpoint_count_;
  co_return 0;
}

}  // namespace gfraid
