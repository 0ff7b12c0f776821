// What a start makes of the members' copies of the map.

#include "sim/blank_array.h"

namespace gfraid::sim {
namespace {

// Its map has three blocks.
constexpr Shape kManyUnits{
    .chunk_bytes = kBlockBytes, .stripes = 2 * kUnitsPerMapBlock + 1, .stripes_per_region = 64};

uint64_t bytes_for_a_block_of_the_map(const BlankArray& array) {
  return kUnitsPerMapBlock * array.unit;
}

void write_under_each_block(BlankArray& array) {
  for (uint64_t i = 0; i < 3; ++i) array.write(i * bytes_for_a_block_of_the_map(array), array.unit);
}

void expect_what_was_written(BlankArray& array) {
  for (uint64_t i = 0; i < 3; ++i) {
    EXPECT_EQ(array.read(i * bytes_for_a_block_of_the_map(array), array.unit), 0);
  }
}

TEST(MapStore, NeedsOneCopyOfEachBlockAndMendsTheOthers) {
  BlankArray array(kManyUnits);
  write_under_each_block(array);
  array.stop();
  for (int slot = 0; slot < 6; ++slot) {
    for (uint64_t block = 0; block < 3; ++block) {
      const uint64_t at = array.rig.map_bytes.begin + block * kBlockBytes;
      if (std::cmp_not_equal(block, slot)) array.disks[slot]->make_unreadable(at);
    }
  }
  array.start();
  EXPECT_EQ(array.status().used_bytes, 3 * array.unit);
  expect_what_was_written(array);
  EXPECT_TRUE(std::ranges::none_of(array.disks, &SimDisk::has_unreadable_blocks));
}

TEST(MapStore, TakesTheNewestCopyWhenOthersHaveLostAWrite) {
  for (const int honest : {0, 5}) {
    BlankArray array;
    const uint64_t at = array.rig.map_bytes.begin;
    const Block old = array.disks[0]->peek(at);
    array.write(0, array.unit);
    array.stop();
    for (SimDisk* disk : array.disks) {
      if (disk != array.disks[honest]) disk->poke(at, old);
    }
    array.start();
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(MapStore, CountsOnlyALostPartAsUsedAndResyncsIt) {
  BlankArray array(kManyUnits);
  write_under_each_block(array);
  array.stop();
  const uint64_t first = array.rig.map_bytes.begin;
  // A write that went to the wrong place.
  for (SimDisk* disk : array.disks) disk->poke(first + kBlockBytes, disk->peek(first));
  array.start();
  EXPECT_EQ(array.status().used_bytes, bytes_for_a_block_of_the_map(array) + 2 * array.unit);
  EXPECT_FALSE(array.status().parity_is_in_sync);
  expect_what_was_written(array);
}

TEST(MapStore, ForgetsZerosOnlyUnderTheBlocksThatAStreamWasWriting) {
  BlankArray array(kManyUnits);
  const uint64_t span = bytes_for_a_block_of_the_map(array);
  array.write(span, array.unit);
  array.cut_power();
  array.rig.options.read_only = true;
  array.start();
  EXPECT_EQ(array.world.run(array.volume().extents(0, array.contents.size(), 8)),
            (std::vector<Extent>{{span, Extent::Kind::zeros},
                                 {array.unit, Extent::Kind::data},
                                 {span - array.unit, Extent::Kind::hole},
                                 {array.unit, Extent::Kind::zeros}}));
}

TEST(MapStore, GivesAllOfTheMapToARebuiltMember) {
  BlankArray array(kManyUnits);
  array.write(0, array.unit);
  array.rebuild(2);
  array.stop();
  for (SimDisk* disk : array.disks) {
    if (disk == array.disks[2]) continue;
    disk->fill_with_garbage(array.rig.map_bytes.begin, array.rig.map_bytes.end);
  }
  array.start();
  EXPECT_EQ(array.status().used_bytes, array.unit);
}

// The damaged logs may be the only ones that name the write.
TEST(MapStore, AStartThatIsForcedPastADamagedLogTakesAllSpaceForUsed) {
  BlankArray array;
  array.write_block(3, 0);
  array.cut_power();
  for (SimDisk* disk : array.disks) disk->make_unreadable(kLogOffset);
  array.start(true);
  EXPECT_EQ(array.status().used_bytes, array.contents.size());
  EXPECT_EQ(array.read_all(), 0);
}

// If the two members differed there, the parity that a write makes would suit only the old one.
TEST(MapStore, AReplacementGoesBackForSpaceThatALostMapMakesUsed) {
  for (const bool is_forced : {false, true}) {
    BlankArray array({.stripes = 64, .zeroes_cheaply = false});
    array.write(16 * array.unit, 48 * array.unit);
    array.rig.array->limit_tasks(kMiB);
    array.world.run(array.rig.array->replace(array.member(2).uuid, array.plug_new_disk()));
    array.wait(10 * Rig::kTick);
    array.write_block(20, 0);
    array.cut_power();
    ASSERT_GT(label_on(*array.disks[0])->label.members.back().synced_slices, 16U);

    if (!is_forced) array.rig.destroy_map();
    for (SimDisk* disk : array.rig.disks) {
      if (is_forced) disk->make_unreadable(kLogOffset);
    }
    array.rig.options.task_bytes_per_second = 1;
    array.start(is_forced);
    ASSERT_EQ(array.world.run(array.rig.read(0, array.contents)), 0);
    array.initialize();
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(MapStore, ShowsNoChangeBeforeTheLabelSaysThatAnAbsentMemberLacksIt) {
  BlankArray array;
  array.write(0, array.contents.size());
  array.restart();
  array.write_block(0, 1);
  array.discard(10 * array.unit, array.unit);
  array.cut_power();
  array.unplug(0);
  SimDisk& disk = *array.disks[1];
  std::optional<bool> was_on_record;
  disk.on_write = [&](uint64_t offset, const Block&) {
    if (!array.rig.map_bytes.contains(offset) || was_on_record) return;
    const Label label = label_on(disk)->label;
    was_on_record = label.regions.written[10 / label.slices_per_region()];
  };
  array.start();
  disk.on_write = nullptr;
  EXPECT_EQ(was_on_record, true);
}

}  // namespace
}  // namespace gfraid::sim
