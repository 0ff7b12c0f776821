#include "format/intent_record.h"

#include <algorithm>
#include <array>

#include "format/wire.h"

namespace gfraid {
namespace {

constexpr std::array<char, 8> kIntentMagic = {'G', 'F', 'R', 'A', 'I', 'D', 'I', 'N'};

struct IntentHeader {
  std::array<char, 8> magic;
  uint32_t crc;  // Of every byte after it.
  uint32_t record_bytes;
  uint64_t epoch;
  uint64_t first_serial;
  uint64_t count;
};
static_assert(sizeof(IntentHeader) == IntentRecord::kHeaderBytes);

// A write's bytes follow it.
struct DiskIntent {
  uint64_t volume_offset;
  uint64_t done_through;
  uint64_t length;
};

uint32_t intent_checksum(std::span<const std::byte> record) {
  return crc32c(record.subspan(offsetof(IntentHeader, record_bytes)));
}

bool is_sane(const DiskIntent& intent, const Geometry& geometry) {
  const uint64_t width = geometry.slice_width_bytes();
  return intent.volume_offset < geometry.size_bytes() &&
         (intent.volume_offset | intent.length) % geometry.sector_bytes == 0 &&
         intent.length <= width - intent.volume_offset % width &&
         (intent.length == 0) != (intent.done_through == 0);
}

}  // namespace

size_t Intent::logged_bytes() const { return sizeof(DiskIntent) + bytes.size(); }

size_t IntentRecord::logged_bytes() const {
  size_t bytes = kHeaderBytes;
  for (const Intent& intent : intents) bytes += intent.logged_bytes();
  return round_up(bytes, kBlockBytes);
}

void encode_intent_record(const IntentRecord& record, std::span<std::byte> bytes) {
  GFRAID_CHECK(bytes.size() == record.logged_bytes() && bytes.size() <= kMaxIntentRecordBytes);
  store(bytes, 0,
        IntentHeader{kIntentMagic, 0, static_cast<uint32_t>(bytes.size()), record.epoch,
                     record.first_serial, record.intents.size()});
  size_t at = sizeof(IntentHeader);
  for (const Intent& intent : record.intents) {
    store(bytes, at, DiskIntent{intent.volume_offset, intent.done_through, intent.bytes.size()});
    std::copy(intent.bytes.begin(), intent.bytes.end(), bytes.data() + at + sizeof(DiskIntent));
    at += intent.logged_bytes();
  }
  store(bytes, offsetof(IntentHeader, crc), intent_checksum(bytes));
}

std::optional<size_t> intent_record_size(std::span<const std::byte> first_block) {
  const auto header = load<IntentHeader>(first_block);
  if (header.magic != kIntentMagic || header.record_bytes == 0 ||
      header.record_bytes > kMaxIntentRecordBytes || header.record_bytes % kBlockBytes != 0) {
    return std::nullopt;
  }
  return header.record_bytes;
}

std::optional<IntentRecord> decode_intent_record(std::span<const std::byte> bytes,
                                                 const Geometry& geometry) {
  const auto header = load<IntentHeader>(bytes);
  if (intent_record_size(bytes) != bytes.size() || header.crc != intent_checksum(bytes)) {
    return std::nullopt;
  }
  IntentRecord record{header.epoch, header.first_serial};
  for (bytes = bytes.subspan(sizeof header); record.intents.size() < header.count;) {
    if (bytes.size() < sizeof(DiskIntent)) return std::nullopt;
    const auto intent = load<DiskIntent>(bytes);
    bytes = bytes.subspan(sizeof intent);
    if (!is_sane(intent, geometry) || intent.length > bytes.size()) return std::nullopt;
    const std::span<const std::byte> data = bytes.first(intent.length);
    record.intents.push_back(
        {intent.volume_offset, intent.done_through, {data.data(), data.data() + data.size()}});
    bytes = bytes.subspan(data.size());
  }
  return record;
}

}  // namespace gfraid
