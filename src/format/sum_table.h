// The table of checksums, as it lies on disk. See docs/format.md.
//
// It has one sum for each block of the volume, in *pages*. *Runs* of pages are dealt out to the
// members, each in several copies. What one device holds is its *share*: a header, then its runs.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>

#include "base/units.h"
#include "base/uuid.h"
#include "format/geometry.h"
#include "format/lineage.h"

namespace gfraid {

// A block's CRC-32C, except that 1 also stands for 0.
using Sum = uint32_t;
inline constexpr Sum kUnknownSum = 0;

constexpr Sum sum_from_crc(uint32_t crc) { return crc == kUnknownSum ? 1 : crc; }
Sum sum_of(std::span<const std::byte> block);
Sum sum_of_zeros();

inline constexpr uint64_t kMaxSumsPerPage = 1008;
inline constexpr uint64_t kMaxRunPages = 64;
// The label has one bit for each *zone* of slices, to say that sums may be unknown there.
inline constexpr uint64_t kMaxZones = 8192;

inline uint64_t slices_per_zone(const Geometry& geometry) {
  return divide_up(geometry.slices(), kMaxZones);
}
inline uint64_t zone_count(const Geometry& geometry) {
  return divide_up(geometry.slices(), slices_per_zone(geometry));
}

enum class TablePlace : uint8_t {
  none = 0,
  after_data = 1,
  before_data = 2,  // In room that was taken from the log.
  elsewhere = 3,    // On a device that is no member.
};

// What the label says of the table.
struct SumLayout {
  struct Spot {
    int slot;
    uint64_t offset;  // Into its share.
  };

  uint64_t nonce = 0;  // Random. A new one voids every sum.
  TablePlace place = TablePlace::none;
  uint8_t copies = 0;
  uint8_t slots = 0;  // The first so many have a share.
  uint8_t run_pages = 0;
  uint32_t sums_per_page = 0;

  // With as many copies as fit into shares of `most_bytes`, from 2 to m + 1. They may not fit.
  static SumLayout on_members(const Geometry& geometry, TablePlace place, uint64_t most_bytes,
                              uint32_t sums_per_page = kMaxSumsPerPage);
  static SumLayout elsewhere();

  bool is_on() const { return place != TablePlace::none; }
  bool suits(const Geometry& geometry) const;
  uint64_t pages(uint64_t volume_bytes) const;
  uint64_t share_bytes(uint64_t volume_bytes) const;
  Spot spot_of(uint64_t page, int copy) const;

  bool operator==(const SumLayout&) const = default;
};

// Rises with each write of the table, across starts too.
struct TableVersion {
  uint64_t generation = 0;  // Of the label.
  uint64_t count = 0;
  auto operator<=>(const TableVersion&) const = default;
};

struct ShareHeader {
  Uuid array_uuid;
  Uuid member_uuid;  // Zeros for a table elsewhere.
  uint64_t nonce = 0;
  uint64_t share_id = 0;  // Random. Only pages that bear it count.
  TableVersion stamp;     // The share is out of date if the label's is higher.
  Mark mark;              // The label's newest, when this was written.

  bool operator==(const ShareHeader&) const = default;
};

struct SumPage {
  TableVersion version;  // Of a page's copies, the one with the highest counts.
  std::array<Sum, kMaxSumsPerPage> sums{};
};

// Each takes one block. The decoders give nothing unless it is intact, and belongs there.
void encode_share_header(const ShareHeader& header, std::span<std::byte> block);
std::optional<ShareHeader> decode_share_header(std::span<const std::byte> block);
void encode_sum_page(const SumPage& page, uint64_t share_id, uint64_t index,
                     std::span<std::byte> block);
std::optional<SumPage> decode_sum_page(std::span<const std::byte> block, uint64_t share_id,
                                       uint64_t index);

}  // namespace gfraid
