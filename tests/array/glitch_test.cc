// Read errors that pass, on more members than there are parities.
#include "assembly/assemble.h"
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

// Makes the reads of those slots fail from now on, for that long.
void glitch(FilledArray& array, const std::vector<int>& slots, Duration length) {
  for (const int slot : slots) array.disks[slot]->set_fault(Fault::unreadable, length);
}

void expect_nothing_lost(FilledArray& array) {
  EXPECT_FALSE(array.has_reported(Event::Kind::data_lost));
  EXPECT_TRUE(array.status().lost_bytes.empty());
  EXPECT_EQ(array.read_all(), 0);
}

// The longer one outlasts the time after which a bad sector is given up.
constexpr std::array kGlitchLengths = {Rig::kTick / 3, 200 * Rig::kTick};

TEST(Glitch, AWriteWaitsAndGivesUpNothing) {
  for (const Duration length : kGlitchLengths) {
    FilledArray array;
    glitch(array, {0, 1, 2, 3, 4}, length);
    array.write(array.rig.geometry.volume_offset(5, 1), kSectorBytes);
    array.wait(length);
    expect_nothing_lost(array);
  }
}

TEST(Glitch, ARebuildWaitsAndGivesUpNothing) {
  for (const Duration length : kGlitchLengths) {
    FilledArray array;
    array.rig.array->pause_tasks(true);
    array.world.run(array.rig.array->fail(array.member(5).uuid, false));
    array.world.run(array.rig.add(array.plug_new_disk()));
    glitch(array, {0, 1}, length);
    array.rig.array->pause_tasks(false);
    array.wait_for_tasks();
    array.wait(Rig::kTick);
    EXPECT_EQ(array.status().can_lose, 2);
    expect_nothing_lost(array);
  }
}

TEST(Glitch, AWriteThatWaitsTooLongHaltsTheArrayAndGivesUpNothing) {
  FilledArray array;
  glitch(array, {0, 1, 2, 3, 4}, 2 * array.rig.options.timing.stall_timeout);
  EXPECT_EQ(array.world.run(array.rig.write(0, Bytes(kSectorBytes), true)), EIO);
  EXPECT_EQ(array.world.run(array.rig.stop()), EIO);
  array.wait(array.rig.options.timing.stall_timeout);
  array.start();
  expect_nothing_lost(array);
}

TEST(Glitch, AReadWaitsForAsLongAsTheDeadline) {
  FilledArray array;
  const Duration deadline = array.rig.options.timing.io_deadline;
  glitch(array, {0, 1, 2}, deadline / 2);
  EXPECT_EQ(array.read_all(), 0);

  glitch(array, {0, 1, 2}, 3 * deadline);
  EXPECT_EQ(array.read_all(), EIO);
  EXPECT_FALSE(array.status().stall.empty());
  EXPECT_LT(array.time_of([&] { EXPECT_EQ(array.read_all(), EIO); }), 5 * Rig::kTick);
  array.wait(2 * deadline);
  EXPECT_EQ(array.status().can_lose, 2);
  expect_nothing_lost(array);
}

TEST(Glitch, AScrubWaitsForAShortOneAndReportsNoDamage) {
  FilledArray array;
  glitch(array, {3}, 2 * Rig::kTick);
  array.scrub();
  EXPECT_EQ(array.status().scrub.damaged_blocks, 0U);
}

// Slot 0 has data in some stripes and parity in others, and slot 6 only parity.
TEST(Glitch, AResyncLeavesNoRowBehind) {
  for (const int slot : {0, 6}) {
    for (const Duration length : kGlitchLengths) {
      World world(1);
      Rig rig(world, {.parity_members = 3, .zeroes_cheaply = false});
      rig.destroy_map();
      rig.options.task_bytes_per_second = 1;
      world.run(rig.start());
      rig.disks[slot]->set_fault(Fault::unreadable, length);
      rig.array->limit_tasks(0);
      world.run(sleep_for(length + 2 * Rig::kTick));
      world.run(rig.array->scrub(RepairMode::check));
      world.run(rig.wait_for_tasks());

      const ArrayStatus status = rig.array->status();
      EXPECT_EQ(status.scrub.damaged_blocks + status.scrub.undecided_rows, 0U);
      EXPECT_EQ(status.can_lose, slot == 0 && length > rig.options.timing.io_deadline ? 2 : 3);
    }
  }
}

// One glitch leaves too few parities to say which block is corrupt, and the other none to check.
TEST(Glitch, AVerifiedWriteWaitsForItsWitnesses) {
  for (const int glitches : {1, 2}) {
    FilledArray array;
    const Geometry& geometry = array.rig.geometry;
    array.rig.options.verify = true;
    array.restart();
    array.disk_of(5, 0).fill_with_garbage(array.disk_offset(5), array.disk_offset(5) + kBlockBytes);
    for (int i = 0; i < glitches; ++i) glitch(array, {geometry.slot_of(5, 2 + i)}, 20 * Rig::kTick);
    array.write(geometry.volume_offset(5, 0), kSectorBytes);
    array.wait(20 * Rig::kTick);
    EXPECT_TRUE(array.status().undecided_rows.empty());
    expect_nothing_lost(array);
  }
}

TEST(BadSectors, ARebuildGoesPastThemButRecordsNoProgressThere) {
  FilledArray array({.parity_members = 1});
  array.disk_of(6, 2).make_unreadable(array.disk_offset(6));
  const int slot = array.rig.geometry.slot_of(6, 0);
  array.world.run(array.rig.array->fail(array.member(slot).uuid, false));
  array.world.run(array.rig.add(array.plug_new_disk()));
  array.wait(array.rig.options.timing.loss_wait() / 2);

  EXPECT_TRUE(array.status().lost_bytes.empty());
  EXPECT_EQ(array.member(slot).synced_slices, 6U);
  const uint64_t last = array.disk_offset(array.rig.geometry.slices() - 1);
  EXPECT_TRUE(array.rig.disks.back()->peek(last) == array.disks[slot]->peek(last));

  SimDisk& source = array.disk_of(6, 2);
  source.poke(array.disk_offset(6), Block(source.peek(array.disk_offset(6))));
  array.wait_for_tasks();
  expect_nothing_lost(array);
}

TEST(BadSectors, AWriteBesideThemGivesUpNothingIfItCanAdjustTheParity) {
  FilledArray array({.data_members = 3, .parity_members = 1});
  for (const int position : {1, 2}) {
    array.disk_of(4, position).make_unreadable(array.disk_offset(4));
  }
  array.write(array.rig.geometry.volume_offset(4, 0), kBlockBytes);
  EXPECT_TRUE(array.status().lost_bytes.empty());
}

TEST(BadSectors, ThoseThatStayEndInALostRangeAndNotInAHalt) {
  FilledArray array({.parity_members = 1});
  for (const int position : {0, 2}) {
    array.disk_of(4, position).make_unreadable(array.disk_offset(4));
  }
  const Instant began = array.world.now();
  array.write(array.rig.geometry.volume_offset(4, 0), kBlockBytes);
  EXPECT_GE(array.world.now() - began, array.rig.options.timing.loss_wait());
  const uint64_t lost = array.rig.geometry.volume_offset(4, 2);
  EXPECT_EQ(array.status().lost_bytes, (std::vector<Range>{{lost, lost + kBlockBytes}}));
  EXPECT_EQ(array.read(0, lost), 0);
}

TEST(Glitch, IsNotReadAroundWhereParityIsNotInSync) {
  FilledArray array({.parity_members = 1});
  array.stop();
  array.spoil(15, 4);
  Assembly assembly =
      assemble(array.world.run(Rig::examine(array.rig.disks)), {}, false, array.rig.host);
  assembly.label.regions.unsynced.flip();
  array.rig.options.task_bytes_per_second = 1;
  array.world.run(array.rig.start(std::move(assembly)));
  array.disk_of(15, 0).set_fault(Fault::hung, 4 * Rig::kTick);
  EXPECT_EQ(array.read_block(15, 0), 0);
}

}  // namespace
}  // namespace gfraid::sim
