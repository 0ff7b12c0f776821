#include "assembly/member_plan.h"

#include <gtest/gtest.h>

namespace gfraid {
namespace {

constexpr uint64_t kTerabyte = 1'000'000'000'000;

// What the first release made of a member.
uint64_t former_data_bytes(uint64_t disk_bytes, uint64_t chunk_bytes) {
  const uint64_t offset = std::clamp(round_down(disk_bytes / 16, kMiB), 4 * kMiB, 128 * kMiB);
  return round_down(disk_bytes - offset, chunk_bytes);
}

void expect_within_bounds(uint64_t disk_bytes, Geometry geometry, bool has_checksums) {
  SCOPED_TRACE(testing::Message() << disk_bytes << " bytes, " << geometry.data_members << "+"
                                  << geometry.parity_members);
  const MemberPlan plan = plan_member(disk_bytes, geometry, has_checksums);
  const uint64_t former = former_data_bytes(disk_bytes, geometry.chunk_bytes);
  EXPECT_LE(plan.data_bytes, former);
  EXPECT_LE(former - plan.data_bytes, has_checksums && disk_bytes > 16 * kGiB ? former / 500 : 0);

  geometry.member_data_bytes = plan.data_bytes;
  const uint64_t table_bytes = has_checksums ? plan.sums.share_bytes(geometry.size_bytes()) : 0;
  const uint64_t margin = disk_bytes >= 2 * kGiB ? 16 * kMiB : 64 * kKiB;
  EXPECT_LE(plan.data_offset + plan.data_bytes + table_bytes + margin, disk_bytes);
  EXPECT_GE(plan.data_offset, room_for(disk_bytes) / 2);
  EXPECT_TRUE(plan.sums.suits(geometry));
  EXPECT_GE(plan.sums.copies, has_checksums ? 2 : 0);
}

TEST(MemberPlan, GivesTheVolumeItsFormerSize) {
  for (const uint64_t disk_bytes : {5 * kMiB, 64 * kMiB + 512, 79 * kMiB, kGiB, 2 * kGiB, 16 * kGiB,
                                    16 * kGiB + 512, 17 * kGiB, kTerabyte, 20 * kTerabyte}) {
    for (const auto& [k, m] : {std::pair{2, 1}, {2, 8}, {8, 2}, {6, 3}, {64, 1}, {64, 8}}) {
      for (const uint32_t chunk_bytes : {kBlockBytes, kMaxSliceWidthBytes, kMaxChunkBytes}) {
        const Geometry geometry{k, m, 1, chunk_bytes, kSectorBytes};
        expect_within_bounds(disk_bytes, geometry, true);
        expect_within_bounds(disk_bytes, geometry, false);
      }
    }
  }
}

TEST(MemberPlan, HasAsManyCopiesOfTheTableAsFit) {
  const auto copies = [](uint64_t disk_bytes, int k, int m) {
    return plan_member(disk_bytes, {k, m, 1, 64 * kKiB, kSectorBytes}, true).sums.copies;
  };
  EXPECT_EQ(copies(20 * kTerabyte, 8, 2), 2);
  EXPECT_EQ(copies(20 * kTerabyte, 6, 3), 3);
  EXPECT_EQ(copies(20 * kTerabyte, 3, 5), 5);
  EXPECT_EQ(copies(kGiB, 8, 3), 4);
}

}  // namespace
}  // namespace gfraid
