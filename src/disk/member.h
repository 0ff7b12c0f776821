// A disk in service, or a spare. Any executor may use it.
//
// Once a write or flush has failed, the member has failed for good and gets no more I/O. So writes
// return nothing: their callers go on, and then wait in Ledger::commit_failures() until the failure
// is on record. A disk that comes back is a new Member.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/buffer_pool.h"
#include "base/range_set.h"
#include "base/striped.h"
#include "base/task.h"
#include "disk/disk_queue.h"
#include "disk/overlay.h"
#include "format/label.h"

namespace gfraid {

// What the members of one array share.
struct SharedMemberState {
  Timing timing;
  WhenOverdue when_overdue = WhenOverdue::give_up;
  std::atomic<uint64_t> data_bytes = 0;  // Per member.
  uint32_t slice_width_bytes = kBlockBytes;
  std::atomic<int> uncommitted_failures = 0;  // Raised before the member shows as failed.
  std::atomic<bool> has_halted = false;
  StripedCount bytes_written;
  // Hears of each failure before anyone else, on any thread.
  std::function<void(int member_number, FailureCause)> on_failure = [](int, FailureCause) {};
};

// Offsets count from the start of the member's data, except where they say otherwise.
class Member {
 public:
  Member(const MemberRecord& record, std::shared_ptr<Disk> disk, SharedMemberState& shared);

  const Uuid& uuid() const { return uuid_; }
  int number() const { return number_; }
  int slot() const { return slot_; }
  uint64_t data_offset() const { return data_offset_; }
  const std::shared_ptr<Disk>& disk() const { return queue_->disk(); }
  const std::string& path() const { return disk()->info().path; }

  // The disk's size when it was opened, or last measured.
  uint64_t size_bytes() const { return size_bytes_; }
  uint64_t measure() { return size_bytes_ = disk()->measure(); }

  Health& health() const { return queue_->health(); }
  DiskCounts counts() const { return queue_->counts(); }

  // Whether its contents can be trusted in that slice.
  bool holds(uint64_t slice) const {
    const uint64_t synced = synced_slices_;
    const uint64_t first = first_slice_;
    if (slice < first) slice += shared_.data_bytes / shared_.slice_width_bytes;
    return !has_failed() && slice - first < synced;
  }
  bool is_active() const { return holds(kAllSlices - 1); }
  // Whether it holds what the map says in unused space too.
  bool is_initialized() const { return is_initialized_; }
  bool deallocates() const { return disk()->info().zeroes_cheaply || disk()->info().discards; }
  // Whether it is a former member, which lacks only the writes that it missed.
  bool has_returned() const { return has_returned_; }
  // Takes over the member's state and rebuild progress from `record`, which must be durable.
  void update_from(const MemberRecord& record);

  bool has_failed() const { return failed_; }
  // Only the first cause is kept. Pending requests end soon, whether or not the disk answers them.
  void fail(FailureCause cause, Errno error = 0);
  // Fails the member, and returns false, if its disk is gone or has shrunk.
  bool check_presence();
  Failure failure() const;
  // Call it once the durable label no longer relies on the member, whether or not that had failed.
  void mark_dropped();

  ErrorCounts errors() const { return {read_errors_, write_errors_, corrupt_blocks_}; }
  void count_read_errors(int count) { read_errors_ += count; }
  // Too many corrupt blocks mark the member as worn.
  void count_corrupt_block();
  // Resets the error counts and the verdicts on its health. On the home executor only.
  void clear_errors();
  // The parts of its data in which impatient reads have failed since the last call.
  std::vector<Range> take_failed_reads() const;

  // These transfer the bytes `range` of `buffer`, whose byte 0 corresponds to `offset` on the
  // member. If the request is abandoned the buffer moves to other memory, so no other read into it
  // may be in flight. A read fails the member only if the whole disk seems gone; a bad sector just
  // returns an error.
  Task<Errno> read(Buffer& buffer, uint64_t offset, Range range,
                   Priority priority = Priority::urgent, Patience patience = Patience::endless) {
    return read(buffer, offset, range, priority, patience, true);
  }
  // In a request of its own, so that an error speaks of these blocks and not of a neighbour.
  Task<Errno> read_alone(Buffer& buffer, uint64_t offset, Range range, Priority priority) {
    return read(buffer, offset, range, priority, Patience::endless, false);
  }
  Task<> write(Buffer& buffer, uint64_t offset, Range range, Priority priority = Priority::urgent);
  // An empty write at `offset`, for the caller to append to and then pass to write(). The buffers
  // must not be changed afterwards, since they stay where they are even if it is abandoned.
  DiskIo begin_write(uint64_t offset) const {
    return DiskIo(DiskIo::Operation::write, data_offset_ + offset);
  }
  Task<> write(DiskIo io);
  // Repairs blocks that the array can do without, and returns whether they then read back. If they
  // stay unreadable the member is only marked as worn, since the rest of it may still be needed. If
  // they read back wrong, the member fails.
  Task<bool> rewrite(Buffer& buffer, uint64_t offset, Range range);

  Task<Errno> read(Blocks blocks, uint64_t offset) {
    return read_blocks(std::move(blocks), data_offset_ + offset);
  }
  Task<> write(Blocks blocks, uint64_t offset);
  Task<> zero(Range range);
  // Gives up the range, if the disk can. It may then hold anything.
  Task<> discard(Range range);
  // Leaves the range reading as zeros, with as few writes as it can: a sparse disk stays sparse.
  Task<> clear(Range range);
  Task<> flush();

  // Whether any block other than the one at `offset` can be read. That distinguishes a bad sector
  // from a disk, or a path to it, that does not work at present.
  Task<bool> reads_elsewhere(uint64_t offset);
  // Starts a read of some block, only to update health() and counts(). On the home executor only.
  void probe();

  Task<Errno> read_blocks(Blocks blocks, uint64_t disk_offset, Priority priority = Priority::urgent,
                          Patience patience = Patience::endless);
  // Waits out a short glitch, since a log that cannot be read may cost the array this member.
  Task<Errno> read_log(Blocks blocks, uint64_t disk_offset);
  // `io` is a durable write.
  Task<> write_metadata(DiskIo io);
  // For the checksums, which may lie past the data. They are durable after the next flush.
  Task<> write_beside_data(Blocks blocks, uint64_t disk_offset);

  // Makes reads see the log as redone, without writing. Call it only before the member is shared.
  void read_through(Overlay overlay) { overlay_ = std::move(overlay); }

 private:
  // Rule 32. A commit that failed as the array halted may be whole all the same, and a later write
  // that knew nothing of it could then tear a stripe in used space.
  bool takes_writes() const { return !failed_ && !shared_.has_halted; }
  static constexpr uint64_t kAllSlices = std::numeric_limits<uint64_t>::max();

  PendingIo start(DiskIo io) { return queue_->submit(std::move(io)); }
  PendingIo start_write(DiskIo io);
  Task<Errno> read(Buffer& buffer, uint64_t offset, Range range, Priority priority,
                   Patience patience, bool may_merge);
  Task<Errno> read_through_overlay(Buffer& buffer, uint64_t offset, Range range);
  Task<uint64_t> skip_zeros(Range range);
  uint64_t next_sample();
  Errno handle_read_result(Errno error, std::span<const std::byte> bytes);
  void handle_write_result(Errno error, FailureCause cause = FailureCause::write_error);
  void fail_if(Errno error, FailureCause cause);
  void note_unflushed();

  const Uuid uuid_;
  const int number_;
  const int slot_;
  const uint64_t data_offset_;
  const bool has_returned_;
  const std::shared_ptr<DiskQueue> queue_;
  SharedMemberState& shared_;
  std::atomic<uint64_t> size_bytes_ = disk()->info().size_bytes;
  std::atomic<uint64_t> samples_ = 0;

  std::atomic<uint64_t> first_slice_ = 0;  // Changes only while no slice is synced.
  std::atomic<uint64_t> synced_slices_ = 0;
  std::atomic<bool> is_initialized_ = false;
  // Starts as true, since a killed daemon may have left writes in the disk's cache.
  std::atomic<bool> needs_flush_ = true;
  std::atomic<uint64_t> read_errors_;
  std::atomic<uint64_t> write_errors_;
  std::atomic<uint64_t> corrupt_blocks_;

  std::atomic<bool> failed_ = false;
  mutable std::mutex failure_mutex_;
  Failure failure_;
  bool is_failure_uncommitted_ = false;

  Overlay overlay_;
};

}  // namespace gfraid
