// The write-ahead log that closes the write hole. It has no device of its own: each member logs
// the blocks that it is about to receive.
//
//   - Commits are numbered, and overlap. One is *whole* once it and all before it are durable in
//     the log of every member that they touch.
//   - Nothing goes in place before its commit is whole, and before a later start can prove that,
//     even if a member has lost its record: by a *seal*, or by the commit's telltales.
//   - When a half of the log is full, commits go on in the other. Meanwhile a *checkpoint* waits
//     until the first half's updates are durable in place, saves the checksums and the map of used
//     space, and then retires its epoch.
//
// Any executor may use it.
#pragma once

#include <atomic>
#include <deque>
#include <span>

#include "base/watermark.h"
#include "journal/commit_queue.h"
#include "metadata/metadata.h"

namespace gfraid {

class Journal {
 public:
  Journal(Metadata& metadata, std::span<Executor* const> executors);

  // Begins to use the area and epoch that the label names. The log must be empty, and idle.
  void open();
  // Empties the log, commits an edit that changes its area, and opens that. Only updates with no
  // data may come meanwhile, and they wait.
  Task<Errno> rearrange(LabelEdit edit);
  // Waits for the checkpoints that run in the background. On the home executor only.
  Task<> drain() { return background_.join(); }

  // The most that one update may write to one member.
  uint64_t most_update_bytes() const { return most_update_bytes_; }
  // Logs the update, then does it in place. Unless it is urgent, it may wait a moment for others to
  // share its commit. Its buffers must not be changed afterwards.
  Task<Errno> apply(LoggedUpdate update);

  // A write that skipped the log has completed.
  void note_unlogged_write() { ++unlogged_writes_; }
  // Makes durable the completed writes that skipped the log, and leaves a trace of them in it, by
  // which a start can detect an older copy of a member.
  Task<Errno> flush_unlogged();
  // The same, and makes every other completed write durable in place.
  Task<Errno> flush();

  // Makes every completed write durable in place, and takes it out of the log.
  Task<Errno> checkpoint();

  // A ticket stands for every update that has been applied so far. Zero stands for none.
  uint64_t ticket() const { return sequence_; }
  bool may_hold(uint64_t ticket) const { return ticket > retired_through_; }

 private:
  // Commits of different lanes are written side by side.
  struct alignas(128) Lane {
    Lane(const Executor& its_executor, bool gathers_streams)
        : executor(its_executor), queue(gathers_streams) {}

    const Executor& executor;
    alignas(128) CommitQueue queue;
    HeaderBlocks headers;  // The leader's.
  };

  Lane& own_lane();
  Task<> lead(Lane& lane);
  size_t try_to_enter(GroupCommit& group, const CommitQueue::Entries& waiting);
  Task<Errno> enter(GroupCommit& group, CommitQueue::Entries& waiting);
  Task<Errno> write_records(GroupCommit& group, Lane& lane);
  Task<Errno> prove_and_place(const GroupCommit& group);
  Task<> seal(const GroupCommit& group);
  void turn();
  Task<> start_retiring();
  Task<Errno> retire_old_epochs();

  const MemberSet& members_;
  Ledger& ledger_;
  Flusher& flusher_;
  MapStore& map_store_;
  const Checksums& checksums_;
  std::atomic<uint64_t> most_update_bytes_ = 0;
  std::deque<Lane> lanes_;
  std::atomic<uint64_t> retired_through_ = 0;  // A sequence number.

  alignas(128) BriefMutex mutex_;  // Guards the next six.
  LogSpace space_;
  bool is_rearranging_ = false;
  std::atomic<uint64_t> sequence_ = 0;  // Of the last commit. It may be read without the lock.
  uint64_t turned_at_ = 0;              // The last commit before the present epoch.
  uint64_t sealed_through_ = 0;
  const GroupCommit* to_seal_ = nullptr;  // The latest that has asked for a seal, and has none.

  Watermark whole_;
  Watermark placed_;
  Semaphore sealing_;
  HeaderBlocks seal_blocks_;

  std::atomic<uint64_t> unlogged_writes_ = 0;
  std::atomic<uint64_t> traced_writes_ = 0;  // The unlogged writes that have left a trace.
  Semaphore tracing_;
  Semaphore retiring_;
  Semaphore rearranging_;
  TaskGroup background_;
};

}  // namespace gfraid
