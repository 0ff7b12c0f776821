#include "disk/member.h"

#include <algorithm>
#include <array>

#include "base/signal.h"
#include "format/wire.h"

namespace gfraid {
namespace {

using Operation = DiskIo::Operation;

// A member with more corruption than this is worn: a stray write would not explain so much.
constexpr uint64_t kMostCorruptBytes = 256 * kMiB;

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

bool may_still_be_used(Errno error) { return error == kAbandoned || error == kOverdue; }

std::span<std::byte> part_of(const Buffer& buffer, Range range) {
  return {buffer.data() + range.begin, range.size()};
}

}  // namespace

Member::Member(const MemberRecord& record, std::shared_ptr<Disk> disk, SharedMemberState& shared)
    : uuid_(record.uuid),
      number_(record.number),
      slot_(record.slot),
      data_offset_(record.data_offset),
      has_returned_(record.state == MemberState::rebuilding &&
                    record.scope == RebuildScope::written_regions),
      queue_(std::make_shared<DiskQueue>(std::move(disk), shared.timing, shared.when_overdue)),
      shared_(shared),
      read_errors_(record.errors.read_errors),
      write_errors_(record.errors.write_errors),
      corrupt_blocks_(record.errors.corrupt_blocks) {
  update_from(record);
  if (record.is_failing) health().mark_worn();
}

void Member::update_from(const MemberRecord& record) {
  GFRAID_CHECK(record.uuid == uuid_ && record.slot == slot_ && record.number == number_);
  if (synced_slices_ == 0) first_slice_ = record.first_slice;
  synced_slices_ = record.state == MemberState::active ? kAllSlices : record.synced_slices;
  is_initialized_ = record.is_initialized();
}

void Member::fail(FailureCause cause, Errno error) {
  const std::lock_guard lock(failure_mutex_);
  if (failed_) return;
  shared_.on_failure(number_, cause);
  failure_ = {cause, error};
  is_failure_uncommitted_ = true;
  ++shared_.uncommitted_failures;
  failed_ = true;
  queue_->close();
}

bool Member::check_presence() {
  const Presence presence = disk()->presence();
  if (presence == Presence::gone) fail(FailureCause::vanished);
  if (presence == Presence::shrunk) fail(FailureCause::truncated);
  return presence == Presence::whole;
}

void Member::fail_if(Errno error, FailureCause cause) {
  if (error != 0) fail(error == kOverdue ? FailureCause::timeout : cause, error);
}

// Avoids the store if the flag is already set, since every shard reads that cache line.
void Member::note_unflushed() {
  if (!needs_flush_) needs_flush_ = true;
}

Failure Member::failure() const {
  const std::lock_guard lock(failure_mutex_);
  return failure_;
}

void Member::mark_dropped() {
  const std::lock_guard lock(failure_mutex_);
  failed_ = true;
  queue_->close();
  if (std::exchange(is_failure_uncommitted_, false)) --shared_.uncommitted_failures;
}

void Member::count_corrupt_block() {
  const uint64_t too_many_bytes = std::min(shared_.data_bytes / 2, kMostCorruptBytes);
  if (++corrupt_blocks_ * kBlockBytes > too_many_bytes) health().mark_worn();
}

void Member::clear_errors() {
  read_errors_ = write_errors_ = corrupt_blocks_ = 0;
  health().clear();
}

std::vector<Range> Member::take_failed_reads() const {
  std::vector<Range> ranges = health().take_failed_reads();
  const Range data{data_offset_, data_offset_ + shared_.data_bytes};
  std::erase_if(ranges, [data](Range range) { return !range.overlaps(data); });
  for (Range& range : ranges) {
    range = {std::max(range.begin, data.begin) - data.begin,
             std::min(range.end, data.end) - data.begin};
  }
  return ranges;
}

// Fails the member if the result shows that its disk is gone. Returns the error for the reader.
Errno Member::handle_read_result(Errno error, std::span<const std::byte> bytes) {
  if (error == kAbandoned) return error;
  const bool is_doubtful = error != 0 || (disk()->info().grows && may_show_a_hole(bytes));
  if (is_doubtful && (!check_presence() || means_disk_is_gone(error))) {
    ++read_errors_;
    fail_if(error, FailureCause::read_error);
  }
  // A disk that has just failed a flush may have dropped its cache, and answered with old bytes.
  return error == 0 && failed_ ? EIO : error;
}

Task<Errno> Member::read(Buffer& buffer, uint64_t offset, Range range, Priority priority,
                         Patience patience, bool may_merge) {
  if (failed_) co_return EIO;
  Errno error = 0;
  if (overlay_.empty()) {
    DiskIo io(Operation::read, data_offset_ + offset + range.begin, buffer, range);
    io.priority = priority;
    io.patience = patience;
    io.may_merge = may_merge;
    error = co_await start(std::move(io));
    error = handle_read_result(error, part_of(buffer, range));
  } else {
    error = co_await read_through_overlay(buffer, offset, range);
  }
  if (may_still_be_used(error)) buffer.move_off_pins();
  co_return error;
}

Task<Errno> Member::read_through_overlay(Buffer& buffer, uint64_t offset, Range range) {
  using Source = Overlay::Run::Source;
  for (Range rest{offset + range.begin, offset + range.end}; rest.size() > 0;) {
    const Overlay::Run run = overlay_.first_run(rest);
    const Range part{rest.begin - offset, run.range.end - offset};
    const uint64_t at = run.source == Source::log ? run.logged_at : data_offset_ + rest.begin;
    rest.begin = run.range.end;
    if (run.source == Source::zeros) {
      std::ranges::fill(part_of(buffer, part), std::byte{0});
      continue;
    }
    DiskIo io(Operation::read, at, buffer, part);
    io.may_merge = false;
    Errno error = co_await start(std::move(io));
    error = handle_read_result(error, part_of(buffer, part));
    if (error != 0) co_return error;
  }
  co_return 0;
}

// Tries the neighbouring blocks first, and then distant ones, since a scratch may be long.
Task<bool> Member::reads_elsewhere(uint64_t offset) {
  const uint64_t size = shared_.data_bytes;
  const std::array<uint64_t, 5> places = {(offset + kBlockBytes) % size,
                                          (offset + size - kBlockBytes) % size, next_sample(),
                                          next_sample(), next_sample()};
  for (const uint64_t at : places) {
    const Errno error = co_await read_blocks(Blocks(kBlockBytes), data_offset_ + at);
    if (error == 0) co_return true;
  }
  health().mark_unreadable();
  co_return false;
}

void Member::probe() { queue_->probe(data_offset_ + next_sample()); }

// A different block each time, so that neither a cache nor one bad patch decides the outcome.
uint64_t Member::next_sample() {
  constexpr uint64_t kPrime = 2654435761;
  return ++samples_ * kPrime % (shared_.data_bytes / kBlockBytes) * kBlockBytes;
}

Task<Errno> Member::read_blocks(Blocks blocks, uint64_t disk_offset, Priority priority,
                                Patience patience) {
  if (failed_) co_return EIO;
  DiskIo io(Operation::read, disk_offset, blocks);
  io.priority = priority;
  io.patience = patience;
  const Errno error = co_await start(std::move(io));
  co_return handle_read_result(error, blocks.bytes());
}

Task<Errno> Member::read_log(Blocks blocks, uint64_t disk_offset) {
  const Timing& timing = shared_.timing;
  Errno error = co_await read_blocks(blocks, disk_offset);
  for (Duration waited{}; error != 0 && !failed_ && waited < timing.short_glitch();
       waited += timing.poll_period()) {
    const bool works = co_await reads_elsewhere(0);
    if (!works) co_await sleep_for(timing.poll_period());
    error = co_await read_blocks(blocks, disk_offset);
    if (works) break;
  }
  co_return error;
}

// A write to a failed member is skipped and reports no error, since the failure is already known.
PendingIo Member::start_write(DiskIo io) {
  const DiskCommand command = io.command();
  GFRAID_CHECK(command.offset + command.length <= data_offset_ + shared_.data_bytes);
  // Writing the last block would restore a truncated file's size, and its hole would pass for data.
  const bool is_last = command.offset + command.length >= data_offset_ + shared_.data_bytes;
  if (is_last && disk()->info().grows) check_presence();
  if (!takes_writes()) return PendingIo();
  shared_.bytes_written.add(command.length);
  return start(std::move(io));
}

void Member::handle_write_result(Errno error, FailureCause cause) {
  if (error == kAbandoned) return;  // The member has failed already.
  if (error != 0) ++write_errors_;
  fail_if(error, cause);
}

Task<> Member::write(Buffer& buffer, uint64_t offset, Range range, Priority priority) {
  DiskIo io(Operation::write, data_offset_ + offset + range.begin, buffer, range);
  io.priority = priority;
  const Errno error = co_await start_write(std::move(io));
  handle_write_result(error);
  if (may_still_be_used(error)) buffer.move_off_pins();
  note_unflushed();
}

// Flushes before reading back, or the disk's cache could return what the medium does not keep. A
// failure of that flush may have lost other writes, so it fails the member as any flush error does.
Task<bool> Member::rewrite(Buffer& buffer, uint64_t offset, Range range) {
  const uint64_t at = offset + range.begin;
  DiskIo io(Operation::write, data_offset_ + at, buffer, range);
  const Errno write_error = co_await start_write(std::move(io));
  if (may_still_be_used(write_error)) buffer.move_off_pins();
  if (!takes_writes()) co_return false;
  const Errno flush_error = co_await start(DiskIo(Operation::flush));
  handle_write_result(flush_error, FailureCause::flush_error);
  if (write_error != 0 && !failed_) ++write_errors_;

  // Only two failed reads, each while other blocks are readable, show that the blocks are still
  // bad. The first could be due to a glitch that ended just before the other blocks were tried.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Blocks found(range.size());
    const Errno error = co_await read_blocks(found, data_offset_ + at);
    if (error == 0) {
      // Wrong bytes without an error: nothing could later tell them from the right ones.
      if (!std::ranges::equal(found.bytes(), part_of(buffer, range))) {
        fail(FailureCause::write_error, write_error != 0 ? write_error : EIO);
      }
      health().note_healed({at, at + range.size()});
      co_return !failed_;
    }
    const bool works = co_await reads_elsewhere(at);
    if (!works) co_return false;
  }
  health().mark_worn();
  co_return false;
}

Task<> Member::write(DiskIo io) {
  const Errno error = co_await start_write(std::move(io));
  handle_write_result(error);
  note_unflushed();
}

Task<> Member::write(Blocks blocks, uint64_t offset) {
  return write(DiskIo(Operation::write, data_offset_ + offset, std::move(blocks)));
}

Task<> Member::write_metadata(DiskIo io) {
  GFRAID_CHECK(io.command().operation == Operation::durable_write);
  GFRAID_CHECK(io.command().offset + io.command().length <= data_offset_);
  const Errno error = co_await start_write(std::move(io));
  handle_write_result(error);
}

// A write past the end of a truncated file would extend it, and its hole would pass for data.
Task<> Member::write_beside_data(Blocks blocks, uint64_t disk_offset) {
  GFRAID_CHECK(disk_offset + blocks.bytes().size() <= size_bytes_ || disk()->info().grows);
  if (disk()->info().grows) check_presence();
  if (!takes_writes()) co_return;
  shared_.bytes_written.add(blocks.bytes().size());
  DiskIo io(Operation::write, disk_offset, std::move(blocks));
  io.priority = Priority::write_back;
  const Errno error = co_await start(std::move(io));
  handle_write_result(error);
  note_unflushed();
}

Task<> Member::zero(Range range) {
  GFRAID_CHECK(range.end <= shared_.data_bytes);
  Errno error = 0;
  while (range.size() > 0 && takes_writes()) {
    const bool by_writing = error == EOPNOTSUPP;
    const uint64_t length = std::min(range.size(), by_writing ? kZeroWriteBytes : kMaxZeroingBytes);
    if (by_writing) {
      co_await write(Blocks::zeros(length), range.begin);
    } else {
      error = co_await start(DiskIo(Operation::zero, data_offset_ + range.begin, length));
      if (error == EOPNOTSUPP) continue;
      handle_write_result(error);
    }
    range.begin += length;
  }
  note_unflushed();
}

// Nothing relies on a discard, so only one that may still land later counts as a failure.
Task<> Member::discard(Range range) {
  if (disk()->info().zeroes_cheaply) co_return co_await zero(range);
  GFRAID_CHECK(range.end <= shared_.data_bytes);
  Errno error = 0;
  while (range.size() > 0 && error == 0 && disk()->info().discards && takes_writes()) {
    const uint64_t length = std::min(range.size(), kMaxZeroingBytes);
    error = co_await start(DiskIo(Operation::discard, data_offset_ + range.begin, length));
    if (means_disk_is_gone(error)) handle_write_result(error);
    note_unflushed();
    range.begin += length;
  }
}

Task<> Member::clear(Range range) {
  if (!disk()->info().zeroes_cheaply) {
    range.begin = co_await skip_zeros(range);
    if (disk()->info().discards) {
      co_await discard(range);
      range.begin = co_await skip_zeros(range);
    }
  }
  if (range.size() > 0) co_await zero(range);
}

// Returns an offset below which the range has been read as zeros.
Task<uint64_t> Member::skip_zeros(Range range) {
  while (range.size() > 0) {
    const Blocks blocks(std::min(range.size(), kZeroWriteBytes));
    const Errno error = co_await read(blocks, range.begin);
    if (error != 0 || !is_zero(blocks.bytes())) break;
    range.begin += blocks.bytes().size();
  }
  co_return range.begin;
}

Task<> Member::flush() {
  if (failed_ || !needs_flush_.exchange(false)) co_return;
  const Errno error = co_await start(DiskIo(Operation::flush));
  handle_write_result(error, FailureCause::flush_error);
  // A deleted file takes writes and flushes, and loses them when it is closed.
  check_presence();
}

}  // namespace gfraid
