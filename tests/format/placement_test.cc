#include "format/placement.h"

#include <gtest/gtest.h>

#include <set>

namespace gfraid {
namespace {

// Every byte has one place, outside the gap, and that place leads back to it.
void check_placement(const Placement& placement) {
  const uint32_t width = placement.geometry().slice_width_bytes();
  std::set<std::pair<uint64_t, int>> places;
  for (uint64_t offset = 0; offset < placement.size_bytes(); offset += width) {
    const Geometry::Place place = placement.locate(offset);
    ASSERT_FALSE(placement.gap().contains(place.slice));
    ASSERT_EQ(placement.volume_offset(place.slice, place.position), offset);
    ASSERT_TRUE(
        placement.volume_bytes_of({place.slice, place.slice + 1}).intersects({offset, offset + 1}));
    ASSERT_TRUE(placement.slices_around({offset, offset + width}).contains(place.slice));
    ASSERT_TRUE(places.insert({place.slice, place.position}).second);
  }
  ASSERT_EQ(placement.volume_bytes_of({0, placement.geometry().slices()}).size(),
            placement.size_bytes());
}

TEST(Placement, GivesEachByteOnePlaceAtEveryFrontier) {
  for (const uint32_t chunk_bytes : {kBlockBytes, 4 * kMaxSliceWidthBytes}) {
    for (int newcomers = 0; newcomers <= 5; ++newcomers) {
      const Geometry old{3, 3, 2, chunk_bytes, kSectorBytes, uint64_t{11} * chunk_bytes};
      Geometry grown = old;
      grown.data_members += newcomers;
      grown.rotating_parities = newcomers == 0 ? 3 : 2;
      const uint64_t end = Placement(old, grown, 0, old.size_bytes()).final_frontier();
      for (uint64_t frontier = 0; frontier <= end; ++frontier) {
        SCOPED_TRACE(fmt::format("{} {} {}", chunk_bytes, newcomers, frontier));
        check_placement(Placement(old, grown, frontier, old.size_bytes()));
      }
    }
  }
}

}  // namespace
}  // namespace gfraid
