// A record of the intent log: clients' writes as they came, with no parity. See docs/format.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "format/geometry.h"

namespace gfraid {

inline constexpr uint64_t kMaxIntentRecordBytes = kMiB;

// Either a write, or the news that a slice's earlier writes are *done*: safe without this log.
struct Intent {
  uint64_t volume_offset = 0;    // Of the write, or of any byte of the slice.
  uint64_t done_through = 0;     // The serial of the last write that is done. Zero for a write.
  std::vector<std::byte> bytes;  // Whole sectors of one member's share of a slice.

  bool is_write() const { return done_through == 0; }
  // What it adds to a record.
  size_t logged_bytes() const;
  bool operator==(const Intent&) const = default;
};

struct IntentRecord {
  static constexpr size_t kHeaderBytes = 40;

  uint64_t epoch = 0;
  uint64_t first_serial = 0;  // Its intents are numbered from this.
  std::vector<Intent> intents;

  // Whole blocks.
  size_t logged_bytes() const;
  bool operator==(const IntentRecord&) const = default;
};

// `bytes` must be zeros, as many as the record's logged_bytes().
void encode_intent_record(const IntentRecord& record, std::span<std::byte> bytes);

// The size of the record that begins with `first_block`, or nothing if none does.
std::optional<size_t> intent_record_size(std::span<const std::byte> first_block);

// Nothing unless `bytes` is an intact record, whose intents lie within the volume.
std::optional<IntentRecord> decode_intent_record(std::span<const std::byte> bytes,
                                                 const Geometry& geometry);

}  // namespace gfraid
