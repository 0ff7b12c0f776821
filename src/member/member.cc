#include "member/member.h"

#include <algorithm>
#include <array>

namespace gfraid {
namespace {

using Operation = DiskIo::Operation;

constexpr uint64_t kZeroWriteBytes = 256 * kKiB;

bool means_disk_is_gone(Errno error) {
  return error == kOverdue || error == ENODEV || error == ENXIO;
}

// A file that was cut short reads as zeros where a write has extended it again. We write only whole
// blocks, so such a hole reaches the end of one.
bool may_show_a_hole(std::span<const std::byte> blocks) {
  for (size_t end = kBlockBytes; end <= blocks.size(); end += kBlockBytes) {
    if (blocks[end - 1] == std::byte{0}) return true;
  }
  return false;
}

std::span<std::byte> part_of(const Buffer& buffer, Range range) {
  return {buffer.data() + range.begin, range.size()};
}

}  // namespace

Member::Member(const MemberRecord& record, std::shared_ptr<Disk> disk, MemberCommons& commons)
    : uuid_(record.uuid),
      number_(record.number),
      slot_(record.slot),
      data_offset_(record.data_offset),
      disk_(std::move(disk)),
      commons_(commons),
      synced_slices_(record.state == MemberState::active ? kAllSlices : record.synced_slices),
      read_errors_(record.errors.read_errors),
      write_errors_(record.errors.write_errors),
      corrupt_blocks_(record.errors.corrupt_blocks) {}

void Member::fail(FailureCause cause, Errno error) {
  const std::lock_guard lock(failure_mutex_);
  if (failed_) return;
  failure_ = {cause, error};
  unsettled_ = true;
  ++commons_.unsettled_failures;
  failed_ = true;
}

bool Member::check_presence() {
  const Presence presence = disk_->presence();
  if (presence == Presence::gone) fail(FailureCause::vanished);
  if (presence == Presence::shrunk) fail(FailureCause::truncated);
  return presence == Presence::whole;
}

void Member::fail_if(Errno error, FailureCause cause) {
  if (error != 0) fail(error == kOverdue ? FailureCause::timeout : cause, error);
}

// Without a store where it can, since every shard reads that cache line.
void Member::note_unflushed() {
  if (!needs_flush_) needs_flush_ = true;
}

Failure Member::failure() const {
  const std::lock_guard lock(failure_mutex_);
  return failure_;
}

void Member::settle() {
  const std::lock_guard lock(failure_mutex_);
  failed_ = true;
  if (std::exchange(unsettled_, false)) --commons_.unsettled_failures;
}

// Returns what the reader is to make of the disk's answer.
Errno Member::judge_read(Errno error, std::span<const std::byte> bytes) {
  const bool is_doubtful = error != 0 || (disk_->info().grows && may_show_a_hole(bytes));
  if (is_doubtful && (!check_presence() || means_disk_is_gone(error))) {
    ++read_errors_;
    fail_if(error, FailureCause::read_error);
  }
  // A disk that has just failed a flush may have dropped its cache, and answered with old bytes.
  return error == 0 && failed_ ? EIO : error;
}

Task<Errno> Member::read(Buffer& buffer, uint64_t offset, Range range) {
  if (failed_) co_return EIO;
  const std::span<std::byte> bytes = part_of(buffer, range);
  Errno error = 0;
  if (overlay_.empty()) {
    error = co_await start(DiskIo(Operation::read, data_offset_ + offset + range.begin, bytes));
    error = judge_read(error, bytes);
  } else {
    error = co_await read_through_overlay(bytes, offset + range.begin);
  }
  if (error == kOverdue) buffer.quarantine();
  co_return error;
}

Task<Errno> Member::read_through_overlay(std::span<std::byte> bytes, uint64_t offset) {
  using Source = Overlay::Run::Source;
  for (Range rest{offset, offset + bytes.size()}; rest.size() > 0;) {
    const Overlay::Run run = overlay_.first_run(rest);
    const std::span<std::byte> part = bytes.subspan(rest.begin - offset, run.range.size());
    const uint64_t at = run.source == Source::log ? run.logged_at : data_offset_ + rest.begin;
    rest.begin = run.range.end;
    if (run.source == Source::zeros) {
      std::ranges::fill(part, std::byte{0});
      continue;
    }
    Errno error = co_await start(DiskIo(Operation::read, at, part));
    error = judge_read(error, part);
    if (error != 0) co_return error;
  }
  co_return 0;
}

// The neighbours first, and then far away, since a scratch may be long.
Task<bool> Member::reads_elsewhere(uint64_t offset) {
  const uint64_t blocks = commons_.data_bytes / kBlockBytes;
  const std::array<uint64_t, 5> distances = {1, blocks - 1, blocks / 4, blocks / 2, blocks * 3 / 4};
  for (const uint64_t distance : distances) {
    const uint64_t at = (offset / kBlockBytes + distance) % blocks * kBlockBytes;
    const Errno error = co_await read_metadata(Blocks(kBlockBytes), data_offset_ + at);
    if (error == 0) co_return true;
  }
  co_return false;
}

Task<Errno> Member::read_metadata(Blocks blocks, uint64_t disk_offset) {
  if (failed_) co_return EIO;
  const Errno error = co_await start(DiskIo(Operation::read, disk_offset, blocks));
  co_return judge_read(error, blocks.bytes());
}

// One that is skipped has no error, since the member has failed already.
PendingIo Member::start_write(DiskIo io) {
  // A file that was cut short would be long enough again, and its hole would pass for data.
  const bool is_last = io.command().offset + io.length() >= data_offset_ + commons_.data_bytes;
  if (is_last && disk_->info().grows) check_presence();
  if (failed_) return {};
  commons_.bytes_written.fetch_add(io.length(), std::memory_order_relaxed);
  return start(std::move(io));
}

void Member::judge_write(Errno error, FailureCause cause) {
  if (error != 0) ++write_errors_;
  fail_if(error, cause);
}

Task<> Member::write(Buffer& buffer, uint64_t offset, Range range) {
  const uint64_t at = data_offset_ + offset + range.begin;
  const Errno error = co_await start_write(DiskIo(Operation::write, at, part_of(buffer, range)));
  judge_write(error);
  if (error == kOverdue) buffer.quarantine();
  note_unflushed();
}

Task<> Member::write(Blocks blocks, uint64_t offset) {
  const Errno error =
      co_await start_write(DiskIo(Operation::write, data_offset_ + offset, std::move(blocks)));
  judge_write(error);
  note_unflushed();
}

Task<> Member::write_metadata(DiskIo io) {
  const Errno error = co_await start_write(std::move(io));
  judge_write(error);
}

Task<> Member::zero(Range range) {
  Errno error = 0;
  while (range.size() > 0 && !failed_) {
    const bool by_writing = error == EOPNOTSUPP;
    const uint64_t length = std::min(range.size(), by_writing ? kZeroWriteBytes : kMaxZeroingBytes);
    if (by_writing) {
      co_await write(Blocks(length), range.begin);
    } else {
      error = co_await start(DiskIo(Operation::zero, data_offset_ + range.begin, length));
      if (error == EOPNOTSUPP) continue;
      judge_write(error);
    }
    range.begin += length;
  }
  note_unflushed();
}

Task<> Member::flush() {
  if (failed_ || !needs_flush_.exchange(false)) co_return;
  const Errno error = co_await start(DiskIo(Operation::flush));
  judge_write(error, FailureCause::flush_error);
  // A deleted file takes writes and flushes, and loses them when it is closed.
  check_presence();
}

}  // namespace gfraid
