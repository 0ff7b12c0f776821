// Members that stop answering: alone, or with others.
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

constexpr Duration kSoon = 3 * Rig::kTick;

Task<> write_durably(FilledArray& array, uint64_t offset, size_t length) {
  const Bytes bytes = array.rig.random_bytes(length);
  std::ranges::copy(bytes, &array.contents[offset]);
  const Errno error = co_await array.rig.write(offset, bytes, true);
  EXPECT_EQ(error, 0);
}

Task<> start_beside(TaskGroup& group, Task<> task) {
  group.spawn(std::move(task));
  co_await sleep_for(Rig::kTick);
}

TEST(HungMember, HoldsUpNoReadAndIsDroppedAtItsDeadline) {
  for (const int m : {1, 2}) {
    FilledArray array({.parity_members = m});
    const Duration deadline = array.rig.options.timing.io_deadline;
    array.disks[1]->set_fault(Fault::hung);
    EXPECT_LT(array.time_of([&] { EXPECT_EQ(array.read_all(), 0); }), kSoon);
    EXPECT_LT(array.time_of([&] { EXPECT_EQ(array.read_all(), 0); }), Rig::kTick);

    array.wait(deadline / 2);
    EXPECT_EQ(array.member(1).state, MemberState::active);
    EXPECT_EQ(array.status_of(1).condition, Condition::slow);
    EXPECT_EQ(array.status().can_lose, m - 1);
    EXPECT_EQ(array.status().state, ArrayState::degraded);
    array.wait(deadline / 2 + kSoon);
    EXPECT_EQ(array.member(1).failure.cause, FailureCause::timeout);
  }
}

TEST(HungMember, OneStuckRequestCountsHoweverWellTheOthersGo) {
  FilledArray array;
  array.disks[1]->set_fault(Fault::sticky);
  const Instant end = array.world.now() + array.rig.options.timing.io_deadline + kSoon;
  while (array.world.now() < end) {
    EXPECT_LT(array.time_of([&] { EXPECT_EQ(array.read_all(), 0); }), kSoon);
    array.wait(Rig::kTick / 4);
  }
  EXPECT_EQ(array.member(1).failure.cause, FailureCause::timeout);
}

TEST(HungMember, WritesThatWaitForItHoldUpNoReadOfTheirSlices) {
  FilledArray array;
  const Geometry& geometry = array.rig.geometry;
  array.disk_of(3, geometry.data_members).set_fault(Fault::hung);
  TaskGroup writes;
  array.world.run(
      start_beside(writes, write_durably(array, geometry.volume_offset(3, 1), kBlockBytes)));
  const Duration time = array.time_of(
      [&] { EXPECT_EQ(array.read(geometry.volume_offset(3, 0), geometry.stripe_bytes()), 0); });
  EXPECT_LT(time, kSoon);
  EXPECT_EQ(writes.running(), 1U);
  array.world.run(writes.join());
}

TEST(HungMember, WritesThatFillTheMemoryHoldUpNoRead) {
  FilledArray array({.stripes = 400}, 1, [](MemoryPlan& plan) {
    plan.payload_buffers = plan.cache_buffers = plan.scratch_buffers = 32;
  });
  const uint64_t stripe = array.rig.geometry.stripe_bytes();
  array.disks[1]->set_fault(Fault::hung);
  TaskGroup writes;
  for (uint64_t i = 0; i < 100; ++i)
    writes.spawn(write_durably(array, i * stripe, stripe - kBlockBytes));
  array.wait(Rig::kTick);
  EXPECT_LT(array.time_of([&] { EXPECT_EQ(array.read(200 * stripe, 8 * stripe), 0); }), kSoon);
  array.world.run(writes.join());
}

TEST(HungMember, AScrubThatWaitsForItHoldsUpNoRead) {
  FilledArray array({.stripes = 400});
  array.rig.array->pause_tasks(true);
  array.world.run(array.rig.array->scrub(RepairMode::heal));
  array.disks[1]->set_fault(Fault::hung);
  array.rig.array->pause_tasks(false);
  array.wait(Rig::kTick);
  EXPECT_LT(array.time_of([&] { EXPECT_EQ(array.read_all(), 0); }), 10 * Rig::kTick);
  EXPECT_TRUE(array.status().task);
}

TEST(HungMember, IsFailedAtOnceThoughEverythingElseWaitsForIt) {
  FilledArray array;
  array.disks[1]->set_fault(Fault::hung);
  TaskGroup waiting;
  array.world.run(start_beside(waiting, write_durably(array, 0, array.contents.size())));
  array.world.run(start_beside(waiting, array.rig.add(array.plug_new_disk())));
  const Duration time = array.time_of([&] {
    array.world.run(array.rig.array->fail(array.member(1).uuid, false));
    array.world.run(waiting.join());
  });
  EXPECT_LT(time, 2 * kSoon);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(HungMember, HoldsAStopForOneDeadline) {
  FilledArray array;
  array.disks[1]->set_fault(Fault::hung);
  EXPECT_LT(array.time_of([&] { array.stop(); }), array.rig.options.timing.io_deadline + kSoon);
}

TEST(HungMember, IsKeptBesideAFailingOneUntilTheStallTimesOut) {
  FilledArray array({.parity_members = 1});
  const Timing& timing = array.rig.options.timing;
  array.disk_of(2, 0).ruin(array.disk_offset(2));
  array.scrub();
  const int slot = array.rig.geometry.slot_of(2, 1);
  array.disks[slot]->set_fault(Fault::hung, 3 * timing.io_deadline);
  array.write(array.rig.geometry.volume_offset(5, 0), kBlockBytes);
  EXPECT_EQ(array.member(slot).state, MemberState::active);
  EXPECT_EQ(array.read_all(), 0);
}

// It comes back in the middle of some read, which has checked only the others.
TEST(HungMember, SlipsNoUncheckedBlockIntoAVerifiedRead) {
  FilledArray array;
  array.rig.options.verify = true;
  array.restart();
  array.disk_of(5, 0).corrupt(array.disk_offset(5));
  array.disk_of(5, 0).set_fault(Fault::hung, Rig::kTick * 3 / 4);
  for (const Instant end = array.world.now() + Rig::kTick; array.world.now() < end;) {
    ASSERT_EQ(array.read(array.rig.geometry.volume_offset(5, 0), kBlockBytes), 0);
  }
}

// A read that fails leaves garbage in its memory.
TEST(HungMember, AReadThatLandsLateSpoilsNothing) {
  FilledArray array;
  array.rig.options.verify = true;
  array.restart();
  array.disk_of(5, 0).make_unreadable(array.disk_offset(5));
  array.disk_of(5, 0).set_fault(Fault::hung, 2 * Rig::kTick);
  Volume& volume = array.rig.array->volume();
  const uint64_t offset = array.rig.geometry.volume_offset(5, 0);
  Payload payload = array.world.run(volume.allocate_to_read(offset, kBlockBytes));
  ASSERT_EQ(array.world.run(volume.read(payload)), 0);

  array.wait(kSoon);
  Bytes bytes(kBlockBytes);
  payload.copy_to(bytes);
  EXPECT_TRUE(std::equal(bytes.begin(), bytes.end(), &array.contents[offset]));
}

// As when the kernel gives up on a dead disk, and lets its controller's other disks go on.
TEST(Stall, DropsOnlyTheMemberThatDoesNotComeBack) {
  FilledArray array;
  const Duration deadline = array.rig.options.timing.io_deadline;
  array.disks[0]->set_fault(Fault::hung);
  for (int slot = 1; slot < 5; ++slot) array.disks[slot]->set_fault(Fault::hung, 2 * deadline);
  array.disks[5]->set_fault(Fault::hung, 2 * deadline + deadline / 6);

  TaskGroup writes;
  array.world.run(start_beside(writes, write_durably(array, 0, array.contents.size())));
  array.wait(deadline + kSoon);
  EXPECT_NE(array.status().stall.find(array.disks[3]->info().path), std::string::npos);
  EXPECT_TRUE(array.has_reported(Event::Kind::array_stalled));
  EXPECT_EQ(array.status().can_lose, 0);

  array.world.run(writes.join());
  EXPECT_EQ(array.member(0).failure.cause, FailureCause::timeout);
  EXPECT_EQ(array.status().can_lose, 1);
  EXPECT_TRUE(array.status().stall.empty());
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Stall, AShortageOfTheHostsIsNoMembersFault) {
  FilledArray array;
  const Duration deadline = array.rig.options.timing.io_deadline;
  for (const int slot : {0, 1}) array.disks[slot]->set_fault(Fault::starved, 3 * deadline);
  TaskGroup writes;
  array.world.run(start_beside(writes, write_durably(array, 0, array.contents.size())));
  array.wait(2 * deadline);
  EXPECT_NE(array.status().stall.find("threads"), std::string::npos);

  array.world.run(writes.join());
  EXPECT_EQ(array.status().can_lose, 2);
  EXPECT_EQ(array.member(0).errors, ErrorCounts());
  EXPECT_EQ(array.read_all(), 0);
}

}  // namespace
}  // namespace gfraid::sim
