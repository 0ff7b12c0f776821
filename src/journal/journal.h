// The write-ahead log that closes the write hole. It has no device of its own: each member logs
// the blocks that it is about to receive.
//
//   - No update is written in place before it is durable in the log of every member it touches.
//   - Commits are written one at a time, so only the last can be torn. One that is whole is
//     *sealed* before any of it goes in place, so a member that loses it later is found out.
//   - The logs fill from their start. A checkpoint empties them all: it waits until every logged
//     update is durable in place, then puts a new epoch into the label.
//
// Any executor may use it.
#pragma once

#include <atomic>
#include <span>

#include "journal/commit_queue.h"
#include "journal/group_commit.h"
#include "metadata/flusher.h"
#include "metadata/ledger.h"

namespace gfraid {

class Journal {
 public:
  // The log must be empty.
  Journal(const MemberSet& members, Ledger& ledger, Flusher& flusher)
      : members_(members), ledger_(ledger), flusher_(flusher) {}

  // Logs the writes as one update, then does them in place. Unless it is urgent, the update may
  // wait a moment for others to share its commit.
  Task<Errno> apply(std::span<MemberWrite> writes, Priority priority);

  // A write that skipped the log has completed.
  void note_unlogged_write() { ++unlogged_writes_; }
  // Makes every completed write durable. Writes that skipped the log also leave a trace in it, by
  // which a start can detect an older copy of a member.
  Task<Errno> flush();

  // Makes every completed write durable, and empties the log.
  Task<Errno> checkpoint();

  // Starts at 1. An update that was applied while this was lower is no longer in the log.
  uint64_t checkpoint_count() const { return checkpoint_count_; }

 private:
  Task<> lead();
  Task<Errno> commit(GroupCommit& group, uint64_t epoch);
  Task<Errno> empty_log();

  const MemberSet& members_;
  Ledger& ledger_;
  Flusher& flusher_;
  // Each update holds a unit from its commit until it is in place.
  Semaphore unapplied_{size_t{1} << 30};
  std::atomic<uint64_t> checkpoint_count_ = 1;
  std::atomic<uint64_t> unlogged_writes_ = 0;
  std::atomic<uint64_t> traced_writes_ = 0;  // The unlogged writes that have left a trace.

  CommitQueue queue_;

  // Held during a commit or a checkpoint. It guards the fields below.
  Semaphore writing_;
  uint64_t sequence_ = 0;  // Of the epoch's last commit.
  MemberLogs logs_;
};

}  // namespace gfraid
