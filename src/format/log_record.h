// One member's share of a group commit: a header block, then the blocks that the member is about
// to receive in place. See docs/format.md.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "format/label.h"

namespace gfraid {

inline constexpr size_t kMaxExtentsPerRecord = 168;

struct LogExtent {
  enum class Kind : uint32_t { data = 1, zeros = 2 };

  uint64_t offset = 0;  // Into the member's data. Both offset and length are whole blocks.
  uint64_t length = 0;
  Kind kind = Kind::data;
  uint32_t crc = 0;  // Of the data.

  // What it takes up in the log.
  uint64_t logged_bytes() const { return kind == Kind::data ? length : 0; }
  bool operator==(const LogExtent&) const = default;
};

struct LogRecord {
  uint64_t epoch = 0;
  uint64_t sequence = 0;
  int member_number = 0;
  std::bitset<kMaxMembers> members;  // All that have a record in this commit, by number.
  std::vector<LogExtent> extents;

  bool operator==(const LogRecord&) const = default;
};

// Overwrites all of `block`, which is one block long.
void encode_log_header(const LogRecord& record, std::span<std::byte> block);

// Nothing unless `block` is an intact header whose extents lie within `member_data_bytes`.
std::optional<LogRecord> decode_log_header(std::span<const std::byte> block,
                                           uint64_t member_data_bytes);

}  // namespace gfraid
