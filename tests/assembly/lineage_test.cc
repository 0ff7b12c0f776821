// Copies of an array that have run apart from it, or have stayed behind.
#include "sim/filled_array.h"
#include "sim/md_stand_in.h"
#include "support/md_fields.h"

namespace gfraid::sim {
namespace {

std::vector<SimDisk*> copy_all(FilledArray& array) {
  std::vector<SimDisk*> copies;
  for (const SimDisk* disk : array.disks)
    copies.emplace_back(&array.rig.new_disk())->copy_from(*disk);
  return copies;
}

// Of a stopped array. The clone is started so many times on another host, and overwritten.
std::vector<SimDisk*> run_a_clone(FilledArray& array, int starts) {
  const Bytes contents = array.contents;
  const std::optional<Mark> mark = array.rig.host.newest_mark;
  std::vector<SimDisk*> clone = array.rig.disks = copy_all(array);
  for (; starts > 0; --starts) {
    array.start();
    array.write(0, contents.size());
    array.stop();
  }
  array.rig.disks = array.disks;
  array.rig.host.newest_mark = mark;
  array.contents = contents;
  return clone;
}

// Whichever of the two has counted more generations.
TEST(Clone, ItsDiskIsRebuiltInFull) {
  for (const int own_starts : {0, 1, 2, 3}) {
    FilledArray array;
    array.stop();
    SimDisk& stranger = *run_a_clone(array, 2)[1];
    array.start();
    for (int i = 0; i < own_starts; ++i) array.restart();
    array.restart_without(1);
    array.plug(stranger);
    array.world.run(array.rig.add(array.world.run(Rig::examine(stranger))));
    array.wait_for_tasks();
    EXPECT_EQ(array.read_all(), 0) << own_starts;
  }
}

TEST(Clone, ItsDiskIsLeftOutOfAStart) {
  for (const int own_starts : {1, 2, 3}) {
    for (const bool member_is_there : {true, false}) {
      FilledArray array;
      array.stop();
      SimDisk& stranger = *run_a_clone(array, 2)[1];
      for (int i = 0; i < own_starts; ++i) {
        array.start();
        array.write(0, array.contents.size());
        array.stop();
      }
      if (!member_is_there) array.unplug(1);
      array.plug(stranger);
      array.start();
      EXPECT_FALSE(stranger.is_open());
      EXPECT_EQ(array.member(1).is_live(), member_is_there);
      EXPECT_EQ(array.read_all(), 0);
    }
  }
}

TEST(Clone, ItsDiskStopsAStartThatCannotTellWhichIsTheCopy) {
  FilledArray array;
  array.stop();
  array.rig.disks[1] = run_a_clone(array, 1)[1];
  EXPECT_THROW(array.start(true), Error);
}

TEST(Clone, KOfItsDisksDoNotOutvoteTheMembersThatRanHere) {
  FilledArray array({.data_members = 2});
  array.stop();
  const std::vector<SimDisk*> clone = run_a_clone(array, 1);
  array.rig.disks = {clone[0], clone[1], array.disks[2], array.disks[3]};
  EXPECT_THROW(array.start(), Error);
}

TEST(OlderSet, IsRefusedThoughTheMarkCouldNotBeKeptAtFirst) {
  FilledArray array({.data_members = 2});
  array.stop();
  array.rig.disks = {array.disks[0], array.disks[1]};
  array.rig.host.can_store_mark = false;
  array.start();
  EXPECT_EQ(array.status().notes.size(), 1U);
  array.rig.host.can_store_mark = true;
  array.wait(3 * Rig::kTick);
  EXPECT_TRUE(array.status().notes.empty());
  array.cut_power();
  array.rig.disks = {array.disks[2], array.disks[3]};
  EXPECT_THROW(array.start(), Error);
}

TEST(Clone, ThatMdHasRunDoesNotSpeakForTheArray) {
  FilledArray array;
  array.stop();
  const std::vector<SimDisk*> clone = array.rig.disks = copy_all(array);
  MdStandIn(array.rig).write(0, Block());
  Block superblock = clone[1]->peek(kMdSuperblockOffset);
  store(superblock, md_fields::kEventsAt, uint64_t{1000});
  write_superblock_as_md(*clone[1], superblock);

  array.rig.disks = array.disks;
  array.start();
  array.stop();
  array.rig.disks[1] = clone[1];
  array.start();
  EXPECT_FALSE(array.status().md_has_written);
  EXPECT_EQ(array.read_all(), 0);
}

// The others were missing from the start, or failed while it ran.
TEST(OlderSet, IsRefusedByTheHostThatRanANewerOne) {
  for (const bool were_missing : {true, false}) {
    FilledArray array({.data_members = 2});
    if (were_missing) {
      array.unplug(2);
      array.restart_without(3);
    } else {
      for (const int slot : {2, 3}) array.disks[slot]->set_fault(Fault::silent_cable);
    }
    const Bytes old_contents = array.contents;
    array.write(0, array.contents.size());
    array.cut_power();
    for (SimDisk* disk : array.disks) disk->set_fault(Fault::none);
    array.rig.disks = {array.disks[2], array.disks[3]};
    EXPECT_THROW(array.start(), Error);

    array.start(true);
    array.restart();
    array.contents = old_contents;
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(OlderSet, ASnapshotOfARunningArrayIsOneOnceThatHasStopped) {
  FilledArray array;
  const std::vector<SimDisk*> snapshot = copy_all(array);
  array.stop();
  array.rig.disks = snapshot;
  EXPECT_THROW(array.start(), Error);
  array.move_to_another_host();
  array.start();
}

TEST(Mark, ThatReachedOneMemberAloneCostsItNoFullRebuild) {
  for (uint64_t steps = 1; steps < 200; ++steps) {
    FilledArray array({.data_members = 2, .parity_members = 1, .stripes = 2}, steps);
    array.world.run(array.rig.stop(), steps, [&array] { array.rig.crash(true); });
    array.world.drain();
    array.unplug(0);
    array.start();
    array.restart_with(0);
    ASSERT_EQ(array.status().state, ArrayState::healthy) << steps;
  }
}

}  // namespace
}  // namespace gfraid::sim
