#include "format/map_sector.h"

#include <algorithm>

#include "format/wire.h"

namespace gfraid {
namespace {

// Scattered writes into new space can change all of the map between two checkpoints.
constexpr uint64_t kMostNewMapBytes = kMiB;
constexpr uint64_t kMapShareOfLog = 8;
constexpr uint64_t kLeastUnitBytes = 64 * kKiB;

struct DiskMapSector {
  uint32_t crc;  // Of the rest of the sector.
  uint16_t index;
  uint16_t is_hot;
  uint64_t map_id;
  uint64_t serial;
  std::array<uint64_t, MapSector::kWords> words;
};
static_assert(sizeof(DiskMapSector) == kSectorBytes);
static_assert(kMaxMapBytes / kSectorBytes <= 65536);

uint32_t checksum_of_map_sector(std::span<const std::byte> bytes) {
  return crc32c(bytes.first(kSectorBytes).subspan(offsetof(DiskMapSector, index)));
}

uint64_t map_bytes_for(const Geometry& geometry, uint64_t unit_bytes) {
  return divide_up(divide_up(geometry.member_data_bytes, unit_bytes), kUnitsPerMapBlock) *
         kBlockBytes;
}

}  // namespace

MapLayout MapLayout::plan(const Geometry& geometry, uint64_t log_bytes) {
  const uint64_t room =
      std::clamp<uint64_t>(log_bytes / kMapShareOfLog, kBlockBytes, kMostNewMapBytes);
  const uint64_t finest =
      divide_up(geometry.member_data_bytes, room / kBlockBytes * kUnitsPerMapBlock);
  return with_unit(geometry, round_up(std::max(finest, kLeastUnitBytes), geometry.chunk_bytes));
}

MapLayout MapLayout::with_unit(const Geometry& geometry, uint64_t unit_bytes) {
  return {map_bytes_for(geometry, unit_bytes), unit_bytes};
}

bool MapLayout::suits(const Geometry& geometry) const {
  return unit_bytes != 0 && unit_bytes <= uint64_t{1} << 48 &&
         unit_bytes % geometry.chunk_bytes == 0 && bytes == map_bytes_for(geometry, unit_bytes) &&
         bytes <= kMaxMapBytes;
}

void encode_map_sector(const MapSector& sector, uint64_t map_id, uint64_t index,
                       std::span<std::byte> bytes) {
  store(bytes, 0,
        DiskMapSector{0, static_cast<uint16_t>(index), sector.is_hot, map_id, sector.serial,
                      sector.words});
  store(bytes, 0, checksum_of_map_sector(bytes));
}

std::optional<MapSector> decode_map_sector(std::span<const std::byte> bytes, uint64_t map_id,
                                           uint64_t index) {
  const auto sector = load<DiskMapSector>(bytes);
  if (sector.crc != checksum_of_map_sector(bytes) || sector.map_id != map_id ||
      sector.index != index || sector.serial == 0 || sector.serial >= uint64_t{1} << 62) {
    return std::nullopt;
  }
  return MapSector{sector.serial, sector.is_hot != 0, sector.words};
}

}  // namespace gfraid
