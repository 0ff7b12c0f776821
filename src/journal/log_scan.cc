#include "journal/log_scan.h"

#include "format/wire.h"

namespace gfraid {
namespace {

Task<bool> read_part(ScannedLog& log, Blocks blocks, uint64_t disk_offset) {
  const Errno error = co_await log.member->read_log(std::move(blocks), disk_offset);
  log.unreadable |= error != 0;
  co_return error == 0;
}

std::optional<LogRecord> live_header(const Blocks& block, const Label& label) {
  std::optional<LogRecord> record =
      decode_log_header(block.bytes(), label.geometry.member_data_bytes);
  if (record && record->epoch - label.log_epoch > 1) record.reset();
  return record;
}

// Whether every block of the record reached the log. Notes their CRCs.
Task<bool> is_intact(ScannedLog& log, FoundRecord& found, uint64_t log_end) {
  uint64_t at = found.data_offset;
  for (const LogExtent& extent : found.record.extents) {
    if (extent.kind != LogExtent::Kind::data) continue;
    if (at + extent.length > log_end) co_return false;
    const Blocks blocks(extent.length);
    const bool is_read = co_await read_part(log, blocks, at);
    if (!is_read) co_return false;
    for (uint64_t done = 0; done < extent.length; done += kBlockBytes) {
      found.block_crcs.push_back(crc32c(blocks.bytes().subspan(done, kBlockBytes)));
    }
    const uint32_t crc =
        join_block_crcs(std::span(found.block_crcs).last(extent.length / kBlockBytes));
    if (crc != extent.crc) co_return false;
    at += extent.length;
  }
  co_return true;
}

// An epoch's records lie end to end. Those of the first release run on into the second half.
Task<> scan_half(ScannedLog& log, const Label& label, uint64_t half) {
  const LogArea area = label.log_area();
  const LogRecord* previous = nullptr;
  for (uint64_t at = area.offset_of_half(half); at < area.end();) {
    Blocks header(kBlockBytes);
    bool is_read = co_await read_part(log, header, at);
    const size_t size = log_header_size(header.bytes());
    if (is_read && size > kBlockBytes && at + size <= area.end()) {
      header = Blocks(size);
      is_read = co_await read_part(log, header, at);
    }
    if (!is_read) co_return;
    std::optional<LogRecord> record = live_header(header, label);
    if (!record || record->member_number != log.member->number()) co_return;
    if (previous != nullptr &&
        (record->epoch != previous->epoch || record->sequence <= previous->sequence)) {
      co_return;
    }
    at += size;
    FoundRecord found{std::move(*record), at};
    const bool intact = co_await is_intact(log, found, area.end());
    if (!intact) co_return;
    for (const LogExtent& extent : found.record.extents) at += extent.logged_bytes();
    const uint64_t sequence = found.record.sequence;
    previous = &log.records.try_emplace(sequence, std::move(found)).first->second.record;
  }
}

}  // namespace

Task<> scan_log(ScannedLog& log, const Label& label) {
  const Blocks seal(kBlockBytes);
  const Errno error = co_await log.member->read_log(seal, kSealOffset);
  if (error == 0) log.seal = live_header(seal, label);
  // Initialization leaves traces in the log, though the array is not in use.
  const bool may_use_both = label.is_in_use || label.map.bytes != 0;
  const uint64_t halves = may_use_both ? label.log_area().halves() : 1;
  for (uint64_t half = 0; half < halves; ++half) co_await scan_half(log, label, half);
}

}  // namespace gfraid
