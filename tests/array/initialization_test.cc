// Rebuilds that go past unused space, and the task that then makes it fit for md.

#include "sim/blank_array.h"

namespace gfraid::sim {
namespace {

constexpr Shape kLargePlainDisks{
    .chunk_bytes = 64 * kKiB, .stripes = 400, .stripes_per_region = 20, .zeroes_cheaply = false};

// Leaves it paused, with the new member active.
void rebuild_used_space(BlankArray& array, int slot) {
  array.world.run(array.rig.array->fail(array.member(slot).uuid, false));
  array.unplug(slot);
  array.rig.array->limit_tasks(64 * kMiB);
  array.disks[slot] = &array.add_spare();
  while (array.status().task->kind != TaskStatus::Kind::initialize) array.wait(Rig::kTick / 8);
  array.rig.array->pause_tasks(true);
  array.wait(Rig::kTick);
}

TEST(Initialization, ComesAfterTheArrayIsRedundantAgain) {
  BlankArray array(kLargePlainDisks);
  array.initialize();
  array.write(360 * array.unit, 40 * array.unit);
  array.world.run(array.rig.array->fail(array.member(1).uuid, false));
  array.unplug(1);
  array.rig.array->pause_tasks(true);
  SimDisk& disk = array.add_spare();
  EXPECT_EQ(array.status().task->total_bytes, 40 * array.rig.geometry.chunk_bytes);

  uint64_t written_bytes = 0;
  disk.on_write = [&](uint64_t offset, const Block&) {
    if (offset >= array.rig.data_offset) written_bytes += kBlockBytes;
  };
  array.rig.array->pause_tasks(false);
  while (array.status().can_lose < 2) array.wait(Rig::kTick / 64);
  disk.on_write = nullptr;
  EXPECT_EQ(written_bytes, 40 * array.rig.geometry.chunk_bytes);
  EXPECT_FALSE(array.status().is_initialized);
  array.wait_for_tasks();
  EXPECT_TRUE(array.status().is_initialized);
}

TEST(Initialization, KeepsANewMemberFromMdUntilItHoldsZeros) {
  BlankArray array(kLargePlainDisks);
  array.initialize();
  array.write(0, array.unit);
  rebuild_used_space(array, 1);
  EXPECT_EQ(array.status().can_lose, 2);
  EXPECT_FALSE(array.status().is_initialized);
  array.write(390 * array.unit, kBlockBytes);
  array.stop();
  EXPECT_FALSE(MdStandIn(array.rig).is_whole());
  EXPECT_TRUE(MdStandIn(array.rig).is_clean());

  array.unplug(0);
  array.unplug(2);
  array.start();
  EXPECT_EQ(array.read(390 * array.unit, array.unit), 0);
  array.plug(*array.disks[0]);
  array.restart_with(2);
  array.initialize();
  EXPECT_TRUE(array.members_hold_zeros({array.unit, 390 * array.unit}));
  array.stop();
  EXPECT_TRUE(MdStandIn(array.rig).is_whole());
}

TEST(Initialization, KeepsMdFromTakingANewArrayForClean) {
  BlankArray array(kLargePlainDisks);
  array.stop();
  EXPECT_FALSE(MdStandIn(array.rig).is_clean());
  array.start();
  array.initialize();
  EXPECT_TRUE(array.members_hold_zeros({0, array.contents.size()}));
  array.stop();
  EXPECT_TRUE(MdStandIn(array.rig).is_clean());
}

TEST(Initialization, WritesNothingWhereTheDisksHoldZeros) {
  BlankArray array(kLargePlainDisks);
  const Range data{array.rig.data_offset, array.disks[0]->info().size_bytes};
  for (SimDisk* disk : array.disks) {
    for (uint64_t at = data.begin; at < data.end; at += kBlockBytes) disk->poke(at, {});
  }
  EXPECT_EQ(array.blocks_written(data, [&] { array.initialize(); }), 0);
}

TEST(Initialization, AfterACatchUpVisitsOnlyTheRegionsThatWereMissed) {
  BlankArray array(kLargePlainDisks);
  array.initialize();
  array.write(0, 20 * array.unit);
  array.restart_without(1);
  array.write(0, 20 * array.unit);
  array.discard(0, 20 * array.unit);
  const uint64_t before = array.disks[1]->bytes_read;
  array.restart_with(1);
  EXPECT_LT(array.disks[1]->bytes_read - before, 21 * array.rig.geometry.chunk_bytes);
  EXPECT_TRUE(array.members_hold_zeros({0, array.contents.size()}));
}

TEST(Initialization, RemembersTheMissedRegionsThroughAPauseAndARestart) {
  BlankArray array(kLargePlainDisks);
  array.initialize();
  array.write(300 * array.unit, 20 * array.unit);
  array.restart_without(1);
  array.write(300 * array.unit, 20 * array.unit);
  array.discard(300 * array.unit, 20 * array.unit);
  array.stop();
  array.plug(*array.disks[1]);
  array.start();
  while (array.status().task->kind != TaskStatus::Kind::initialize) array.wait(Rig::kTick / 64);
  array.rig.array->pause_tasks(true);
  array.wait(60 * Rig::kTick);
  array.restart();
  array.initialize();
  EXPECT_TRUE(array.members_hold_zeros({0, array.contents.size()}));
}

// The flush leaves a trace in the log. A pause ends in a checkpoint, which turns to its other half.
TEST(Initialization, MayBeCutOffAfterAFlush) {
  for (const int pauses : {1, 2}) {
    BlankArray array(kLargePlainDisks);
    array.initialize();
    array.restart();
    rebuild_used_space(array, 1);
    array.rig.array->limit_tasks(kMiB);
    for (int turn = 0; turn <= pauses; ++turn) {
      array.rig.array->pause_tasks(true);
      array.wait(Rig::kTick);
      array.rig.array->pause_tasks(false);
      array.wait(Rig::kTick);
    }
    array.flush();
    array.cut_power();
    array.start();
    EXPECT_EQ(array.status().can_lose, 2);
  }
}

TEST(Initialization, ReachesTheMissedPartOfAUnitThatSpansTwoRegions) {
  Shape shape = kLargePlainDisks;
  shape.stripes_per_unit = 8;
  BlankArray array(shape);
  array.write(0, 2 * array.unit);
  array.initialize();
  array.restart_without(1);
  const uint64_t stripe = array.rig.geometry.stripe_bytes();
  array.write(21 * stripe, stripe, false);
  array.discard(2 * array.unit, array.unit);
  array.restart_with(1);
  EXPECT_TRUE(array.members_hold_zeros({2 * array.unit, 3 * array.unit}));
}

TEST(Initialization, YieldsToAScrubAndItsPauseHoldsUpNoRebuild) {
  BlankArray array(kLargePlainDisks);
  array.write(0, array.unit);
  EXPECT_EQ(array.status().task->kind, TaskStatus::Kind::initialize);
  array.rig.array->limit_tasks(64 * kMiB);
  array.world.run(array.rig.array->scrub(RepairMode::heal));
  array.wait(2 * Rig::kTick);
  EXPECT_EQ(array.status().scrub.state, ScrubState::idle);
  rebuild_used_space(array, 0);
  EXPECT_EQ(array.status().can_lose, 2);

  array.world.run(array.rig.array->cancel_task());
  EXPECT_FALSE(array.status().task->paused);
  EXPECT_THROW(array.world.run(array.rig.array->cancel_task()), Error);
}

}  // namespace
}  // namespace gfraid::sim
