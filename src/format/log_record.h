// One member's share of a group commit: a header, then the blocks that the member is about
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

// Telltales count as extents.
inline constexpr size_t kExtentsInOneBlock = 168;
inline constexpr size_t kMaxExtentsPerRecord = 1000;
inline constexpr uint64_t kMaxExtentBytes = kMiB;  // Of data.

struct LogExtent {
  enum class Kind : uint32_t {
    data = 1,
    zeros = 2,
    // These two say what has become of whole units. Either voids the earlier extents there.
    unused = 4,
    filled = 5,  // They are used, and durable in place.
    moved = 6,   // The commit has them in a reshape's new geometry: the frontier is past them.
  };

  uint64_t offset = 0;  // Into the member's data. Both offset and length are whole blocks.
  uint64_t length = 0;
  Kind kind = Kind::data;
  uint32_t crc = 0;  // Of the data.

  // What it takes up in the log.
  uint64_t logged_bytes() const { return kind == Kind::data ? length : 0; }
  bool operator==(const LogExtent&) const = default;
};

// Eight bytes that a commit changes on one of its members. Nothing goes in place before its commit
// is whole, so to find the new bytes there proves that it was.
struct Telltale {
  int member_number = 0;
  uint64_t offset = 0;  // Into the member's data. A multiple of 8.
  uint64_t value = 0;

  bool operator==(const Telltale&) const = default;
};

struct LogRecord {
  uint64_t epoch = 0;
  uint64_t sequence = 0;
  int member_number = 0;
  std::bitset<kMaxMembers> members;  // All that have a record in this commit, by number.
  std::vector<LogExtent> extents;
  std::vector<Telltale> telltales;  // Of the whole commit.
  uint64_t overlap = 0;  // How many of the commits just before this one were not yet whole.

  // Every commit up to this one had been written to all its members.
  uint64_t whole_through() const { return sequence - 1 - overlap; }
  bool operator==(const LogRecord&) const = default;
};

// Whole blocks.
size_t log_header_bytes(size_t extents);
// The size of the header that begins with `first_block`, or one block if none does.
size_t log_header_size(std::span<const std::byte> first_block);

// Overwrites all of `bytes`, which must have the header's size.
void encode_log_header(const LogRecord& record, std::span<std::byte> bytes);

// Nothing unless `bytes` is an intact header whose extents lie within `member_data_bytes`.
std::optional<LogRecord> decode_log_header(std::span<const std::byte> bytes,
                                           uint64_t member_data_bytes);

}  // namespace gfraid
