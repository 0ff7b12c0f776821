// Members that leave, return and are not what they seem.
#include "assembly/assemble.h"
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

SimDisk& clone_of(FilledArray& array, int slot) {
  SimDisk& clone = array.rig.new_disk();
  clone.copy_from(*array.disks[slot]);
  return clone;
}

TEST(Start, LeavesOutAnOldCopyOfAMember) {
  FilledArray array;
  SimDisk& clone = clone_of(array, 1);
  array.write(0, array.contents.size());
  array.stop();

  array.plug(clone);
  array.start();
  EXPECT_EQ(array.status().state, ArrayState::healthy);
  EXPECT_FALSE(clone.is_open());
  array.stop();

  array.unplug(1);
  array.start();
  EXPECT_EQ(array.member(1).failure.cause, FailureCause::outdated);
  EXPECT_EQ(array.read_all(), 0);

  // The map no longer covers what it missed.
  array.world.run(array.rig.add(array.world.run(Rig::examine(clone))));
  EXPECT_EQ(array.status().task->kind, TaskStatus::Kind::rebuild);
  array.wait_for_tasks();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Start, RefusesToChooseBetweenIdenticalCopies) {
  FilledArray array;
  array.stop();
  array.plug(clone_of(array, 1));
  EXPECT_THROW(array.start(), Error);
}

TEST(Start, LeavesOutATruncatedMember) {
  FilledArray array;
  array.stop();
  array.disks[2]->truncate(array.disk_offset(3));
  array.start();
  EXPECT_EQ(array.member(2).failure.cause, FailureCause::truncated);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Start, NeverTouchesAMemberOfAnotherArray) {
  FilledArray other({}, 2);
  other.stop();
  FilledArray array;
  const Uuid uuid = array.status().array_uuid;
  array.stop();
  array.disks[0]->copy_from(*other.disks[0]);
  EXPECT_THROW(array.start(), Error);

  const uint64_t written = array.disks[0]->bytes_written;
  Assembly assembly =
      assemble(array.world.run(Rig::examine(array.rig.disks)), uuid, false, array.rig.host);
  array.world.run(array.rig.start(std::move(assembly)));
  EXPECT_EQ(array.status().state, ArrayState::degraded);
  array.write(0, array.contents.size());
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.disks[0]->bytes_written, written);
}

TEST(Add, RebuildsWholeAMemberThatHasBeenInAnMdArraySince) {
  FilledArray other({}, 2);
  FilledArray array;
  array.world.run(array.rig.array->fail(array.member(1).uuid, false));
  SimDisk& disk = *array.disks[1];
  disk.poke(kMdSuperblockOffset, other.disks[0]->peek(kMdSuperblockOffset));
  disk.fill_with_garbage(array.disk_offset(0), disk.info().size_bytes);
  array.world.run(array.rig.add(array.world.run(Rig::examine(disk))));
  array.wait_for_tasks();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Start, DoesWithoutEitherLabelCopyOfEveryMember) {
  FilledArray array;
  for (const uint64_t offset : kLabelOffsets) {
    array.write(kBlockBytes, kBlockBytes);
    array.stop();
    for (SimDisk* disk : array.disks) disk->corrupt(offset);
    array.disks[0]->make_unreadable(offset);
    array.start();
    EXPECT_EQ(array.status().can_lose, 2);
    EXPECT_EQ(array.read_all(), 0);
    for (SimDisk* disk : array.disks) EXPECT_FALSE(disk->is_damaged(offset));
  }
}

// Slots 0 and 1 hold a round that dropped slot 2, and was cut off before it reached the others.
// Those then went on alone, and finished rebuilding slot 3.
TEST(Start, TellsARoundThatWasCutOffFromAHalfThatRan) {
  FilledArray array({.data_members = 2, .parity_members = 3});
  array.stop();
  array.rig.disks = {array.disks[2], array.disks[3], array.disks[4]};
  array.start();
  array.stop();

  std::vector<DeviceMetadata> devices = array.world.run(Rig::examine(array.disks));
  for (const int slot : {0, 1}) {
    Label& stray = devices[slot].copy->label;
    ++stray.generation;
    stray.history = {1, stray.history.current};
    stray.members[2].state = MemberState::failed;
    stray.members[3].state = MemberState::rebuilding;
  }
  const Assembly assembly = assemble(devices, std::nullopt, false, array.rig.host);
  EXPECT_EQ(assembly.opened.size(), 3);
  EXPECT_TRUE(assembly.returning.empty());
}

TEST(Start, NoticesHalvesThoughADiskWasMovedBetweenThem) {
  FilledArray array({.data_members = 2, .parity_members = 3});
  const std::vector<SimDisk*>& disks = array.disks;
  array.stop();
  array.rig.disks = {disks[0], disks[1], disks[2]};
  array.start();
  array.write(0, kBlockBytes);
  array.stop();

  array.rig.disks = {disks[3], disks[4]};
  array.move_to_another_host();
  array.start();
  array.plug(*disks[2]);
  array.world.run(array.rig.add(array.world.run(Rig::examine(*disks[2]))));
  array.wait_for_tasks();
  array.world.run(array.rig.array->fail(array.member(3).uuid, false));
  array.stop();

  array.rig.disks = disks;
  EXPECT_THROW(array.start(), Error);
}

TEST(Start, NeverMixesHalvesThatRanApart) {
  FilledArray array({.data_members = 2, .parity_members = 2});
  array.stop();
  std::array<Bytes, 2> halves;
  const Bytes common = array.contents;
  for (const size_t half : {0, 1}) {
    array.rig.disks = {array.disks[2 * half], array.disks[2 * half + 1]};
    array.contents = common;
    array.move_to_another_host();
    array.start();
    array.write(half * 100 * kKiB, kBlockBytes);
    array.stop();
    halves[half] = array.contents;
  }
  array.rig.disks = array.disks;
  EXPECT_THROW(array.start(), Error);

  array.start(true);
  EXPECT_EQ(array.status().can_lose, 0);
  array.contents = halves[array.member(0).is_live() ? 0 : 1];
  EXPECT_EQ(array.read_all(), 0);
}

TEST(PulledCable, DropsNobodyAndDestroysNothing) {
  for (const Fault fault : {Fault::vanished, Fault::silent_cable, Fault::hung}) {
    FilledArray array;
    for (const int slot : {0, 1, 2}) array.disks[slot]->set_fault(fault);
    EXPECT_EQ(array.read_all(), EIO);
    EXPECT_EQ(array.world.run(array.rig.write(0, Bytes(kSectorBytes), true)), EIO);
    EXPECT_EQ(array.status().state, ArrayState::failed);
    EXPECT_TRUE(array.has_reported(Event::Kind::array_failed));
    EXPECT_EQ(array.world.run(array.rig.stop()), EIO);

    for (SimDisk* disk : array.disks) disk->set_fault(Fault::none);
    array.world.drain();
    array.start();
    EXPECT_EQ(array.status().can_lose, 2);
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(Failure, StaysOnRecordAfterRemovalAndARestart) {
  FilledArray array;
  array.wait(5s);
  array.disks[3]->set_fault(Fault::full);
  array.write(0, array.contents.size());
  array.world.run(array.rig.array->remove(array.member(3).uuid));
  array.disks[3]->set_fault(Fault::none);
  array.restart();
  EXPECT_EQ(array.member(3).state, MemberState::removed);
  EXPECT_EQ(array.member(3).failure, (Failure{FailureCause::write_error, ENOSPC, 5}));
  EXPECT_EQ(array.member(3).errors.write_errors, 1U);
}

TEST(Spare, TakesOverByItself) {
  FilledArray array;
  array.world.run(array.rig.add(array.plug_new_disk()));
  array.restart();
  array.disks[4]->set_fault(Fault::vanished);
  array.wait(10s);
  EXPECT_TRUE(array.has_reported(Event::Kind::rebuild_done));
  EXPECT_EQ(array.status().can_lose, 2);
  array.stop();
  for (const int slot : {0, 1, 4}) array.unplug(slot);
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Replace, NeverLowersRedundancy) {
  FilledArray array;
  const Uuid old_member = array.member(2).uuid;
  array.world.run(array.rig.array->replace(old_member, array.plug_new_disk()));
  while (array.status().task) {
    ASSERT_EQ(array.status().can_lose, 2);
    array.wait(20us);
  }
  EXPECT_NE(array.member(2).uuid, old_member);
  EXPECT_FALSE(array.world.run(Rig::examine(*array.disks[2])).array_uuid());
}

TEST(Task, ResumesAfterAPowerCutWhereItWas) {
  FilledArray array({.stripes = 64});
  array.rig.array->limit_tasks(kMiB);
  array.world.run(array.rig.array->add_parity(array.plug_new_disk()));
  array.wait(500ms);
  const uint64_t done = array.status().task->done_bytes;
  EXPECT_NEAR(static_cast<double>(done), 512.0 * kKiB, 64.0 * kKiB);
  array.cut_power();
  array.start();
  EXPECT_EQ(array.status().task->kind, TaskStatus::Kind::add_parity);
  EXPECT_GT(array.status().task->done_bytes, done * 3 / 4);
  array.wait_for_tasks();
  EXPECT_EQ(array.status().can_lose, 3);
}

TEST(Task, APausedOneStandsStillAndACancelledParityIsGone) {
  FilledArray array;
  array.rig.array->pause_tasks(true);
  array.world.run(array.rig.array->add_parity(array.plug_new_disk()));
  array.wait(10s);
  EXPECT_EQ(array.status().task->done_bytes, 0U);
  array.world.run(array.rig.array->cancel_task());
  array.restart();
  EXPECT_EQ(array.status().geometry, array.rig.geometry);
  EXPECT_EQ(array.status().state, ArrayState::healthy);
}

TEST(AddParity, WritesOnlyMetadataOnTheOtherMembers) {
  FilledArray array({.stripes = 200});
  const uint64_t before = array.disks[0]->bytes_written;
  array.world.run(array.rig.array->add_parity(array.plug_new_disk()));
  array.wait_for_tasks();
  EXPECT_LT(array.disks[0]->bytes_written - before, 10 * kBlockBytes);
}

TEST(Discard, DeallocatesWholeStripesAndKeepsParityTrue) {
  FilledArray array({.stripes = 200});
  const uint64_t stripe = array.rig.geometry.stripe_bytes();
  const uint64_t before = array.disks[0]->bytes_written;
  EXPECT_EQ(array.world.run(array.rig.array->volume().discard(512, 150 * stripe, true)), 0);
  EXPECT_LT(array.disks[0]->bytes_written - before, 10 * kBlockBytes);
  std::fill_n(&array.contents[stripe], 149 * stripe, std::byte{0});
  array.cut_power();
  for (const int slot : {0, 1}) array.unplug(slot);
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

}  // namespace
}  // namespace gfraid::sim
