// The map of used space, as it lies on every member. See docs/format.md.
//
// Each sector checks itself. Disks write a sector wholly or not at all, so the map is updated in
// place, and needs no second copy on the same member.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "base/units.h"
#include "format/geometry.h"

namespace gfraid {

// The state of a *unit*: the same whole stripes of every member. All but `used` read as zeros, and
// differ only in what the members hold.
enum class Space : uint8_t {
  used = 0,
  unsynced = 1,  // Anything.
  synced = 2,    // Any bytes, with their true parity.
  zeroed = 3,
};

struct MapSector {
  static constexpr uint64_t kWords = 61;
  static constexpr uint64_t kUnitsPerWord = 32;
  static constexpr uint64_t kUnits = kWords * kUnitsPerWord;

  uint64_t serial = 0;  // Of a sector's copies, the one with the highest counts. Never zero.
  bool is_hot = false;  // Its unused units may have been written to, and so all count as unsynced.
  std::array<uint64_t, kWords> words{};  // Two bits for each unit, the lowest first.

  bool operator==(const MapSector&) const = default;
};

inline constexpr uint64_t kSectorsPerMapBlock = kBlockBytes / kSectorBytes;
inline constexpr uint64_t kUnitsPerMapBlock = kSectorsPerMapBlock * MapSector::kUnits;
// What the format allows. A new map is smaller.
inline constexpr uint64_t kMaxMapBytes = 16 * kMiB;

// What the label says of the map.
struct MapLayout {
  uint64_t bytes = 0;       // Zero if the array has no room set aside for it yet.
  uint64_t unit_bytes = 0;  // Of each member.
  uint64_t id = 0;          // Zero while the map is void: all space is then used.

  // A void map that takes its part of `log_bytes`.
  static MapLayout plan(const Geometry& geometry, uint64_t log_bytes);

  // A void map of those units.
  static MapLayout with_unit(const Geometry& geometry, uint64_t unit_bytes);

  bool suits(const Geometry& geometry) const;
  bool operator==(const MapLayout&) const = default;
};

// `bytes` is one sector, and `index` its place in the map.
void encode_map_sector(const MapSector& sector, uint64_t map_id, uint64_t index,
                       std::span<std::byte> bytes);
// Nothing unless the bytes are intact, and belong in that place of that map.
std::optional<MapSector> decode_map_sector(std::span<const std::byte> bytes, uint64_t map_id,
                                           uint64_t index);

}  // namespace gfraid
