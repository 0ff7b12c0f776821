// Superblocks that md has left in disagreement.
#include "assembly/assemble.h"
#include "sim/filled_array.h"
#include "sim/md_stand_in.h"
#include "support/md_fields.h"

namespace gfraid::sim {
namespace {

using namespace md_fields;

constexpr uint16_t kFaulty = 0xfffe;
constexpr uint32_t kNewNumber = 20;

void raise_events(Block& block, uint64_t by) {
  store(block, kEventsAt, load<uint64_t>(block, kEventsAt) + by);
}

void set_role(Block& block, size_t number, uint16_t role) {
  store(block, kRolesAt + number * sizeof role, role);
}

// What `mdadm --add` makes of a disk.
Block spare_superblock(const FilledArray& array) {
  Block block = array.disks[0]->peek(kMdSuperblockOffset);
  store(block, kNumberAt, kNewNumber);
  store(block, kMemberUuidAt, Uuid::from_random(1, 2));
  return block;
}

// The members' side of the update with which md begins to rebuild `slot` onto its spare.
void give_slot_to_spare(FilledArray& array, uint16_t slot) {
  for (SimDisk* disk : array.disks) {
    if (disk == array.disks[slot]) continue;
    Block block = disk->peek(kMdSuperblockOffset);
    raise_events(block, 1);
    set_role(block, slot, kFaulty);
    set_role(block, kNewNumber, slot);
    write_superblock_as_md(*disk, block);
  }
}

TEST(MdRoles, ASpareThatMissedTheStartOfItsRebuildIsNotInSync) {
  FilledArray array;
  array.stop();
  array.unplug(1);
  SimDisk& spare = array.rig.new_disk();
  array.plug(spare);
  write_superblock_as_md(spare, spare_superblock(array));
  give_slot_to_spare(array, 1);

  array.start();
  EXPECT_EQ(array.status().state, ArrayState::degraded);
  EXPECT_EQ(array.read_all(), 0);
}

// All the members dropped out at once, and md could note that only on the spare.
TEST(MdRoles, ASpareNeverSpeaksForTheArray) {
  FilledArray array;
  array.stop();
  Block block = spare_superblock(array);
  raise_events(block, 9);
  for (size_t number = 0; number < array.disks.size(); ++number) set_role(block, number, kFaulty);
  MdStandIn(array.rig).write(0, array.disk_of(0, 0).peek(array.disk_offset(0)));
  array.plug(array.rig.new_disk());
  write_superblock_as_md(*array.rig.disks.back(), block);

  EXPECT_EQ(assemble_from_md(array.world.run(Rig::examine(array.rig.disks)), "md", MdPurpose::read,
                             array.rig.host)
                .usable_slots(),
            std::ssize(array.disks));
  array.start();
  EXPECT_TRUE(array.status().md_has_written);
  EXPECT_EQ(array.status().state, ArrayState::healthy);
  EXPECT_EQ(array.read_all(), 0);
  array.restart();
  EXPECT_FALSE(array.status().md_has_written);
}

// Following md again would void a log that is gfraid's own by then.
TEST(MdRoles, ACutWhileTakingOverFromMdDoesNotPassForACrashOfMds) {
  bool was_cut = true;
  for (uint64_t steps = 1; was_cut; ++steps) {
    FilledArray array;
    array.write(0, array.contents.size());
    array.cut_power();  // With regions unsynced, so that the next start marks it dirty at once.
    MdStandIn(array.rig).write(0, array.disk_of(0, 0).peek(array.disk_offset(0)));
    array.unplug(1);
    was_cut = false;
    try {
      array.world.run(array.rig.start(), steps, [&] {
        was_cut = true;
        array.rig.crash(true);
      });
    } catch (const Error&) {
      ASSERT_TRUE(was_cut);
    }
    if (array.rig.array) array.cut_power();
    array.world.drain();
    ASSERT_NO_THROW(array.start()) << "cut after " << steps << " steps";
    ASSERT_EQ(array.read_all(), 0);
  }
}

TEST(MdRoles, ARebuildThatMdLeftUnfinishedIsFollowedOnlyOnce) {
  FilledArray array;
  array.world.run(array.rig.array->fail(array.member(1).uuid, false));
  array.rig.array->pause_tasks(true);
  array.world.run(array.rig.add(array.plug_new_disk()));
  array.stop();
  array.unplug(1);
  Block block = spare_superblock(array);
  raise_events(block, 1);
  set_role(block, kNewNumber, 1);
  store(block, kFeaturesAt, uint32_t{MdSuperblock::kRecovering});
  write_superblock_as_md(*array.rig.disks.back(), block);
  give_slot_to_spare(array, 1);

  array.rig.options.task_bytes_per_second = 64 * kKiB;
  array.start();
  EXPECT_TRUE(array.status().md_has_written);
  array.restart();
  ASSERT_TRUE(array.status().task);
  EXPECT_FALSE(array.status().md_has_written);
  array.wait_for_tasks();
  EXPECT_EQ(array.status().state, ArrayState::healthy);
  EXPECT_EQ(array.read_all(), 0);
}

}  // namespace
}  // namespace gfraid::sim
