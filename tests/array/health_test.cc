// Members and spares that are sick, but not dead.
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

void read_at_random(FilledArray& array, Duration length) {
  const uint64_t blocks = array.contents.size() / kBlockBytes;
  for (const Instant end = array.world.now() + length; array.world.now() < end;) {
    ASSERT_EQ(array.read(array.world.dice.below(blocks) * kBlockBytes, kBlockBytes), 0);
  }
}

void make_slow(FilledArray& array, SimDisk& disk) {
  disk.latency *= 20;
  read_at_random(array, 30 * Rig::kTick);
}

TEST(Unreadable, IsFailingForAsLongAsThatLasts) {
  FilledArray array;
  array.disks[2]->set_fault(Fault::unreadable, 10 * Rig::kTick);
  EXPECT_EQ(array.read_all(), 0);
  array.wait(2 * Rig::kTick);
  EXPECT_TRUE(array.has_reported(Event::Kind::member_failing));
  EXPECT_EQ(array.status_of(2).condition, Condition::failing);
  EXPECT_EQ(array.member(2).state, MemberState::active);
  EXPECT_EQ(array.status().can_lose, 1);
  EXPECT_EQ(array.status().state, ArrayState::degraded);

  array.write(0, array.contents.size());
  array.wait(10 * Rig::kTick);
  EXPECT_EQ(array.status().state, ArrayState::healthy);
  EXPECT_FALSE(array.status().task);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Unreadable, CannotStandInForAMemberThatTheAdminFails) {
  FilledArray array({.parity_members = 1});
  array.disks[2]->set_fault(Fault::unreadable);
  EXPECT_EQ(array.read_all(), 0);
  array.wait(2 * Rig::kTick);
  EXPECT_THROW(array.world.run(array.rig.array->fail(array.member(3).uuid, false)), Error);
  array.world.run(array.rig.array->fail(array.member(2).uuid, false));
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Unreadable, IsReplacedByASpareUnlessItIsAGlitch) {
  FilledArray array;
  const SimDisk& spare = array.add_spare();
  array.disks[2]->set_fault(Fault::unreadable, 3 * Rig::kTick);
  read_at_random(array, 10 * Rig::kTick);
  for (const int slot : {0, 1, 2}) array.disks[slot]->set_fault(Fault::unreadable, 20 * Rig::kTick);
  read_at_random(array, 30 * Rig::kTick);
  EXPECT_EQ(array.status_of(kNoSlot).path, spare.info().path);

  array.disks[2]->set_fault(Fault::unreadable);
  read_at_random(array, 10 * Rig::kTick);
  array.wait_for_tasks();
  EXPECT_EQ(array.status_of(2).path, spare.info().path);
  EXPECT_EQ(array.status().can_lose, 2);
}

TEST(Worn, ABlockIsHealedOnlyOnceItReadsBack) {
  FilledArray array;
  array.disks[2]->ruin(array.disk_offset(4));
  array.scrub();
  EXPECT_EQ(array.status().scrub.damaged_blocks, 1U);
  EXPECT_EQ(array.status().scrub.healed_blocks, 0U);
  EXPECT_EQ(array.status_of(2).condition, Condition::failing);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Worn, ManyBadSectorsAreAVerdictThatLastsUntilItIsCleared) {
  FilledArray array({.stripes = 64});
  for (uint64_t slice = 0; slice < 63; ++slice)
    array.disks[2]->make_unreadable(array.disk_offset(slice));
  array.scrub();
  EXPECT_EQ(array.status().state, ArrayState::healthy);
  array.disks[2]->make_unreadable(array.disk_offset(63));
  array.scrub();
  array.restart();
  EXPECT_EQ(array.status_of(2).condition, Condition::failing);
  EXPECT_EQ(array.status().can_lose, 1);

  array.world.run(array.rig.array->clear(array.member(2).uuid));
  array.cut_power();
  array.start();
  EXPECT_EQ(array.status().can_lose, 2);
  EXPECT_EQ(array.member(2).errors, ErrorCounts());
}

// No row has two bad sectors, so nothing is lost unless the failing member is dropped too early.
TEST(Worn, StillServesWhileASpareReplacesIt) {
  FilledArray array({.parity_members = 1});
  array.disk_of(2, 0).ruin(array.disk_offset(2));
  array.scrub();
  array.disk_of(2, 1).make_unreadable(array.disk_offset(9));
  const SimDisk& spare = array.add_spare();
  array.wait_for_tasks();
  EXPECT_EQ(array.status_of(array.rig.geometry.slot_of(2, 0)).path, spare.info().path);
  EXPECT_EQ(array.status().can_lose, 1);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Worn, ARewriteThatFailsDoesNotCostTheMember) {
  FilledArray array({}, 2);  // With a few seeds, the rewrite is tried twice within the fault.
  array.wait(10 * Rig::kTick);
  SimDisk& disk = array.disk_of(2, 0);
  disk.make_unreadable(array.disk_offset(2));
  disk.set_fault(Fault::full, Rig::kTick / 2);
  EXPECT_EQ(array.read_all(), 0);
  array.wait(2 * Rig::kTick);
  const int slot = array.rig.geometry.slot_of(2, 0);
  EXPECT_EQ(array.member(slot).errors.write_errors, 1U);
  EXPECT_EQ(array.member(slot).state, MemberState::active);
}

TEST(Worn, BadSectorsCountOnceThoughNothingHealsThem) {
  FilledArray array({.stripes = 64});
  for (uint64_t slice = 0; slice < 64; ++slice) {
    EXPECT_EQ(array.status_of(2).condition, Condition::good) << slice;
    array.disks[2]->make_unreadable(array.disk_offset(slice));
    array.scrub(RepairMode::check);
  }
  EXPECT_EQ(array.status_of(2).condition, Condition::failing);
}

// With one row to a slice, a scrub's reads of the bad blocks are merged with their neighbours'.
TEST(Worn, TheNeighboursOfBadSectorsDoNotCount) {
  FilledArray array({.chunk_bytes = kBlockBytes, .stripes = 128});
  for (uint64_t slice = 0; slice < 128; slice += 4) {
    array.disks[2]->make_unreadable(array.disk_offset(slice));
  }
  array.scrub(RepairMode::check);
  EXPECT_EQ(array.status().scrub.damaged_blocks, 32U);
}

TEST(Rewrite, OneThatReadsBackWrongFailsItsMember) {
  FilledArray array({.parity_members = 1});
  array.disk_of(2, 0).make_unreadable(array.disk_offset(2));
  array.disk_of(2, 0).garble_when_written(array.disk_offset(2));
  for (int pass = 0; pass < 2; ++pass) EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.member(array.rig.geometry.slot_of(2, 0)).state, MemberState::failed);
}

TEST(Rewrite, AFlushThatFailsThenFailsItsMember) {
  FilledArray array({.parity_members = 1});
  array.disk_of(2, 0).make_unreadable(array.disk_offset(2));
  array.disk_of(2, 0).set_fault(Fault::failed_flush, Rig::kTick);
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.member(array.rig.geometry.slot_of(2, 0)).failure.cause,
            FailureCause::flush_error);
}

TEST(Rewrite, NoneIsMadeFromARowThatDoesNotAddUp) {
  FilledArray array;
  SimDisk& disk = array.disk_of(2, 0);
  const Block original = disk.peek(array.disk_offset(2));
  disk.make_unreadable(array.disk_offset(2));
  array.disk_of(2, 1).corrupt(array.disk_offset(2));
  EXPECT_EQ(array.read(array.rig.geometry.volume_offset(2, 0), kBlockBytes), EIO);
  array.scrub();
  EXPECT_EQ(array.status().scrub.undecided_rows, 1U);

  disk.poke(array.disk_offset(2), Block(disk.peek(array.disk_offset(2))));
  EXPECT_TRUE(disk.peek(array.disk_offset(2)) == original);
  array.scrub();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Rewrite, IsMadeOnceAThirdParityHasNamedTheWrongBlock) {
  FilledArray array({.parity_members = 3});
  array.disk_of(2, 0).make_unreadable(array.disk_offset(2));
  array.disk_of(2, 1).corrupt(array.disk_offset(2));
  EXPECT_EQ(array.read(array.rig.geometry.volume_offset(2, 0), kBlockBytes), 0);
  EXPECT_EQ(array.read_all(), 0);
}

// As under a dead head. Some blocks have no readable neighbour for a long way.
TEST(Worn, IsReplacedThoughMostOfItCannotBeRead) {
  FilledArray array({.parity_members = 1, .stripes = 40});
  for (uint64_t slice = 0; slice < 40; ++slice) {
    for (uint64_t at = 0; at < array.rig.geometry.chunk_bytes && slice % 10 < 6;
         at += kBlockBytes) {
      array.disks[2]->ruin(array.disk_offset(slice) + at);
    }
  }
  array.world.run(array.rig.array->replace(array.member(2).uuid, array.plug_new_disk()));
  array.wait_for_tasks();
  EXPECT_EQ(array.status().can_lose, 1);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Slow, OneThatFreezesAgainAndAgainIsReported) {
  FilledArray array;
  for (int freezes = 0; freezes < 2; ++freezes) {
    EXPECT_FALSE(array.has_reported(Event::Kind::member_slow));
    array.disks[2]->set_fault(Fault::hung, 20 * Rig::kTick);
    array.write(0, array.contents.size());
    array.wait(40 * Rig::kTick);
  }
  EXPECT_TRUE(array.has_reported(Event::Kind::member_slow));
}

TEST(Slow, IsReportedAndReadAroundUntilItRecovers) {
  FilledArray array;
  make_slow(array, *array.disks[2]);
  EXPECT_EQ(array.status_of(2).condition, Condition::slow);
  EXPECT_TRUE(array.has_reported(Event::Kind::member_slow));
  EXPECT_EQ(array.status().can_lose, 2);
  EXPECT_EQ(array.status().state, ArrayState::healthy);

  const uint64_t before = array.disks[2]->bytes_read;
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_LE(array.disks[2]->bytes_read - before, 2 * kBlockBytes);

  array.disks[2]->latency /= 20;
  read_at_random(array, 10 * Rig::kTick);
  EXPECT_EQ(array.status_of(2).condition, Condition::good);
}

TEST(Slow, NobodyIsIfAllAre) {
  FilledArray array;
  read_at_random(array, 5 * Rig::kTick);
  for (SimDisk* disk : array.disks) disk->latency *= 20;
  read_at_random(array, 60 * Rig::kTick);
  EXPECT_FALSE(array.has_reported(Event::Kind::member_slow));
}

TEST(Slow, IsNotReadAroundByWayOfAWrongParity) {
  for (const int m : {1, 2}) {
    FilledArray array({.parity_members = m});
    make_slow(array, array.disk_of(5, 0));
    array.disk_of(5, array.rig.geometry.data_members).corrupt(array.disk_offset(5));
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(Silent, IsNotReadAroundByWayOfAWrongParityWhileAnotherCanTell) {
  for (const Fault fault : {Fault::hung, Fault::unreadable}) {
    FilledArray array;
    array.disk_of(5, 0).set_fault(fault, 20 * Rig::kTick);
    EXPECT_EQ(array.read_all(), 0);
    array.wait(3 * Rig::kTick);
    array.disk_of(5, array.rig.geometry.data_members).corrupt(array.disk_offset(5));
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(Silent, IsNotReadAroundWhereParityIsNotInSync) {
  World world(1);
  Rig rig(world, {.parity_members = 1, .zeroes_cheaply = false});
  rig.destroy_map();
  rig.options.task_bytes_per_second = 1;
  world.run(rig.start());
  const uint64_t offset = rig.geometry.volume_offset(5, 0);
  Bytes before(kBlockBytes);
  Bytes after(kBlockBytes);
  ASSERT_EQ(world.run(rig.read(offset, before)), 0);
  rig.disks[rig.geometry.slot_of(5, 0)]->set_fault(Fault::hung, 10 * Rig::kTick);
  ASSERT_EQ(world.run(rig.read(offset, after)), 0);
  EXPECT_TRUE(before == after);
}

TEST(Spare, IsProbedByEachScrubAndNotUsedWhileItCannotBeRead) {
  FilledArray array;
  SimDisk& spare = array.add_spare();
  const uint64_t before = spare.bytes_read;
  spare.set_fault(Fault::unreadable);
  array.wait(10 * Rig::kTick);
  EXPECT_EQ(array.status_of(kNoSlot).condition, Condition::good);
  EXPECT_EQ(spare.bytes_read, before);

  array.scrub();
  array.wait(2 * Rig::kTick);
  EXPECT_TRUE(array.has_reported(Event::Kind::spare_missing));
  array.world.run(array.rig.array->fail(array.member(0).uuid, false));
  EXPECT_FALSE(array.status().task);

  spare.set_fault(Fault::none);
  array.wait(10 * Rig::kTick);
  EXPECT_EQ(array.status().can_lose, 2);
}

TEST(Spare, OneThatVanishesOrHangsIsMissing) {
  for (const Fault fault : {Fault::vanished, Fault::hung}) {
    FilledArray array;
    array.add_spare().set_fault(fault);
    array.scrub();
    array.wait(2 * array.rig.options.timing.io_deadline);
    EXPECT_TRUE(array.has_reported(Event::Kind::spare_missing));
    EXPECT_EQ(array.status_of(kNoSlot).path, "");
    EXPECT_EQ(array.status().can_lose, 2);
  }
}

TEST(Spare, OneThatIsNotThereAtTheStartIsReported) {
  FilledArray array;
  std::erase(array.rig.disks, &array.add_spare());
  array.restart();
  EXPECT_TRUE(array.has_reported(Event::Kind::spare_missing));
}

}  // namespace
}  // namespace gfraid::sim
