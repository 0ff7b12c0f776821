#include "format/log_record.h"

#include <algorithm>

#include "base/check.h"
#include "format/wire.h"

namespace gfraid {
namespace {

constexpr std::array<char, 8> kRecordMagic = {'G', 'F', 'R', 'A', 'I', 'D', 'L', 'G'};

struct RecordHeader {
  std::array<char, 8> magic;
  uint32_t crc;  // Of the rest of the header.
  uint16_t member_number;
  uint16_t extent_count;
  uint64_t epoch;
  uint64_t sequence;
  std::array<uint8_t, kMaxMembers / 8> members;
  uint64_t overlap;
  uint64_t reserved;
};

// It takes the place of an extent, and its kind lies where an extent's does.
struct DiskTelltale {
  uint64_t offset;
  uint64_t value;
  uint32_t kind;
  uint32_t member_number;
};
constexpr uint32_t kTelltaleKind = 3;

static_assert(sizeof(RecordHeader) == 64 && sizeof(LogExtent) == 24 && sizeof(DiskTelltale) == 24);
static_assert(sizeof(RecordHeader) + kExtentsInOneBlock * sizeof(LogExtent) == kBlockBytes);

uint32_t checksum(std::span<const std::byte> bytes) {
  return crc32c(bytes.subspan(offsetof(RecordHeader, member_number)));
}

bool is_sane(const LogExtent& extent, uint64_t member_data_bytes) {
  const bool known =
      extent.kind == LogExtent::Kind::data || extent.kind == LogExtent::Kind::zeros ||
      extent.kind == LogExtent::Kind::unused || extent.kind == LogExtent::Kind::filled ||
      extent.kind == LogExtent::Kind::moved;
  return known && extent.length > 0 && (extent.offset | extent.length) % kBlockBytes == 0 &&
         extent.offset <= member_data_bytes && extent.length <= member_data_bytes - extent.offset &&
         extent.logged_bytes() <= kMaxExtentBytes;
}

bool is_sane(const DiskTelltale& telltale, uint64_t member_data_bytes) {
  return telltale.member_number < kMaxMembers && telltale.offset < member_data_bytes &&
         telltale.offset % sizeof telltale.value == 0;
}

}  // namespace

size_t log_header_bytes(size_t extents) {
  return round_up(sizeof(RecordHeader) + extents * sizeof(LogExtent), kBlockBytes);
}

size_t log_header_size(std::span<const std::byte> first_block) {
  const auto header = load<RecordHeader>(first_block);
  const bool is_header =
      header.magic == kRecordMagic && header.extent_count <= kMaxExtentsPerRecord;
  return log_header_bytes(is_header ? header.extent_count : 0);
}

void encode_log_header(const LogRecord& record, std::span<std::byte> bytes) {
  const size_t count = record.extents.size() + record.telltales.size();
  GFRAID_CHECK(count <= kMaxExtentsPerRecord && bytes.size() == log_header_bytes(count));
  RecordHeader header{.magic = kRecordMagic,
                      .member_number = static_cast<uint16_t>(record.member_number),
                      .extent_count = static_cast<uint16_t>(count),
                      .epoch = record.epoch,
                      .sequence = record.sequence,
                      .overlap = record.overlap};
  for (size_t number = 0; number < kMaxMembers; ++number) {
    if (record.members[number]) header.members[number / 8] |= static_cast<uint8_t>(1 << number % 8);
  }
  std::ranges::fill(bytes, std::byte{0});
  size_t at = 0;
  const auto append = [&](const auto& item) {
    store(bytes, at, item);
    at += sizeof item;
  };
  append(header);
  for (const LogExtent& extent : record.extents) append(extent);
  for (const Telltale& telltale : record.telltales) {
    append(DiskTelltale{telltale.offset, telltale.value, kTelltaleKind,
                        static_cast<uint32_t>(telltale.member_number)});
  }
  store(bytes, offsetof(RecordHeader, crc), checksum(bytes));
}

std::optional<LogRecord> decode_log_header(std::span<const std::byte> bytes,
                                           uint64_t member_data_bytes) {
  const auto header = load<RecordHeader>(bytes);
  if (header.magic != kRecordMagic || header.crc != checksum(bytes) ||
      log_header_bytes(header.extent_count) != bytes.size() || header.overlap >= header.sequence) {
    return std::nullopt;
  }
  LogRecord record{.epoch = header.epoch,
                   .sequence = header.sequence,
                   .member_number = header.member_number,
                   .overlap = header.overlap};
  for (size_t number = 0; number < kMaxMembers; ++number) {
    record.members[number] = (header.members[number / 8] >> number % 8 & 1) != 0;
  }
  for (size_t i = 0; i < header.extent_count; ++i) {
    const size_t at = sizeof header + i * sizeof(LogExtent);
    if (const auto telltale = load<DiskTelltale>(bytes, at); telltale.kind == kTelltaleKind) {
      if (!is_sane(telltale, member_data_bytes)) return std::nullopt;
      record.telltales.push_back(
          {static_cast<int>(telltale.member_number), telltale.offset, telltale.value});
    } else {
      record.extents.push_back(load<LogExtent>(bytes, at));
      if (!is_sane(record.extents.back(), member_data_bytes)) return std::nullopt;
    }
  }
  return record;
}

}  // namespace gfraid
