#include "format/log_record.h"

#include <algorithm>

#include "base/check.h"
#include "format/wire.h"

namespace gfraid {
namespace {

constexpr std::array<char, 8> kRecordMagic = {'G', 'F', 'R', 'A', 'I', 'D', 'L', 'G'};

struct RecordHeader {
  std::array<char, 8> magic;
  uint32_t crc;  // Of the rest of the block.
  uint16_t member_number;
  uint16_t extent_count;
  uint64_t epoch;
  uint64_t sequence;
  std::array<uint8_t, kMaxMembers / 8> members;
  std::array<uint8_t, 16> reserved;
};
static_assert(sizeof(RecordHeader) == 64 && sizeof(LogExtent) == 24);
static_assert(sizeof(RecordHeader) + kMaxExtentsPerRecord * sizeof(LogExtent) == kBlockBytes);

uint32_t checksum(std::span<const std::byte> block) {
  return crc32c(block.subspan(offsetof(RecordHeader, member_number)));
}

bool is_sane(const LogExtent& extent, uint64_t member_data_bytes) {
  const bool known = extent.kind == LogExtent::Kind::data || extent.kind == LogExtent::Kind::zeros;
  return known && extent.length > 0 && (extent.offset | extent.length) % kBlockBytes == 0 &&
         extent.offset <= member_data_bytes && extent.length <= member_data_bytes - extent.offset &&
         extent.logged_bytes() <= kMaxSliceWidthBytes;
}

}  // namespace

void encode_log_header(const LogRecord& record, std::span<std::byte> block) {
  GFRAID_CHECK(record.extents.size() <= kMaxExtentsPerRecord);
  RecordHeader header{.magic = kRecordMagic,
                      .member_number = static_cast<uint16_t>(record.member_number),
                      .extent_count = static_cast<uint16_t>(record.extents.size()),
                      .epoch = record.epoch,
                      .sequence = record.sequence};
  for (size_t number = 0; number < kMaxMembers; ++number) {
    if (record.members[number]) header.members[number / 8] |= static_cast<uint8_t>(1 << number % 8);
  }
  std::ranges::fill(block, std::byte{0});
  store(block, 0, header);
  for (size_t i = 0; i < record.extents.size(); ++i) {
    store(block, sizeof header + i * sizeof(LogExtent), record.extents[i]);
  }
  store(block, offsetof(RecordHeader, crc), checksum(block));
}

std::optional<LogRecord> decode_log_header(std::span<const std::byte> block,
                                           uint64_t member_data_bytes) {
  const auto header = load<RecordHeader>(block);
  if (header.magic != kRecordMagic || header.crc != checksum(block) ||
      header.extent_count > kMaxExtentsPerRecord) {
    return std::nullopt;
  }
  LogRecord record{header.epoch, header.sequence, header.member_number};
  for (size_t number = 0; number < kMaxMembers; ++number) {
    record.members[number] = (header.members[number / 8] >> number % 8 & 1) != 0;
  }
  for (size_t i = 0; i < header.extent_count; ++i) {
    record.extents.push_back(load<LogExtent>(block, sizeof header + i * sizeof(LogExtent)));
    if (!is_sane(record.extents.back(), member_data_bytes)) return std::nullopt;
  }
  return record;
}

}  // namespace gfraid
