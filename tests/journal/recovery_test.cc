// What a start makes of a cut, when logs, members or parity cannot all be believed.
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

TEST(Recovery, NeverRedoesPartOfADamagedLog) {
  FilledArray array({.parity_members = 1});
  for (int i = 0; i < 4; ++i) array.write(0, kBlockBytes);
  array.cut_power();
  array.unplug(array.rig.geometry.slot_of(0, 1));
  array.disk_of(0, 0).make_unreadable(kLogOffset + 2 * kBlockBytes);
  EXPECT_THROW(array.start(), Error);
  array.start(true);
  EXPECT_EQ(array.read(0, kBlockBytes), 0);
  // Nothing vouches for the parity in the regions that were written.
  EXPECT_EQ(array.read(array.rig.geometry.volume_offset(0, 1), kBlockBytes), EIO);
  array.scrub(RepairMode::trust_parity);
  EXPECT_EQ(array.read_all(), 0);
}

// The data member's log ends in a read error, and the parity's is absent or does too.
TEST(Recovery, NeverRedoesALogThatMayHideACommit) {
  for (const bool parity_is_absent : {true, false}) {
    FilledArray array({.parity_members = 1});
    for (int i = 0; i < 2; ++i) array.write(0, kBlockBytes);
    array.cut_power();
    const int parity = array.rig.geometry.data_members;
    for (const int position : {0, parity}) {
      array.disk_of(0, position).make_unreadable(kLogOffset + 2 * kBlockBytes);
    }
    if (parity_is_absent) array.unplug(array.rig.geometry.slot_of(0, parity));
    ASSERT_THROW(array.start(), Error) << parity_is_absent;
    array.start(true);
    EXPECT_EQ(array.read(0, array.rig.geometry.stripe_bytes()), 0);
  }
}

TEST(Recovery, KeepsAMemberWhoseUnreadableLogHidesNothing) {
  FilledArray array({.parity_members = 1});
  array.write(0, kBlockBytes);
  array.cut_power();
  array.disk_of(0, 0).make_unreadable(kLogOffset + 2 * kBlockBytes);
  array.start();
  EXPECT_EQ(array.status().state, ArrayState::healthy);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Recovery, DropsAMemberWhoseLogHasRotted) {
  FilledArray array;
  for (int i = 0; i < 3; ++i) array.write(0, kBlockBytes);
  array.cut_power();
  array.disk_of(0, 0).corrupt(kLogOffset + kBlockBytes);
  array.start();
  EXPECT_EQ(array.member(array.rig.geometry.slot_of(0, 0)).failure.cause,
            FailureCause::damaged_log);
  EXPECT_EQ(array.read_all(), 0);
}

// It will rely on what it reads, which a second cut could otherwise take back.
TEST(Recovery, FlushesWhatAKilledDaemonLeftBeforeItWrites) {
  FilledArray array;
  array.write(0, array.rig.geometry.stripe_bytes(), false);
  const auto is_settled = [&array] {
    return std::ranges::all_of(
        array.disks, [&](SimDisk* disk) { return disk->is_settled(array.disk_offset(0)); });
  };
  while (is_settled()) array.wait(Rig::kTick / 100);
  array.kill();
  ASSERT_FALSE(is_settled());

  std::optional<bool> was_settled;
  for (SimDisk* disk : array.disks) {
    disk->on_write = [&](uint64_t, const Block&) {
      was_settled = was_settled.value_or(is_settled());
    };
  }
  array.start();
  for (SimDisk* disk : array.disks) disk->on_write = nullptr;
  EXPECT_EQ(was_settled, true);
}

TEST(Recovery, ReadsOnlyWhatWasDirty) {
  FilledArray array({.stripes = 400});
  array.rig.options.consistency = Consistency::fast;
  array.restart();
  array.write(0, array.rig.geometry.stripe_bytes());
  array.cut_power();
  const uint64_t before = array.disks[0]->bytes_read;
  array.start();
  EXPECT_EQ(array.status().can_lose, 0);
  array.rig.array->pause_tasks(true);
  EXPECT_THROW(array.world.run(array.rig.array->fail(array.member(0).uuid, false)), Error);
  array.rig.array->pause_tasks(false);
  array.wait_for_tasks();
  EXPECT_EQ(array.status().can_lose, 2);
  EXPECT_LT(array.disks[0]->bytes_read - before,
            array.rig.map_bytes.size() + array.rig.geometry.member_data_bytes / 100);
}

// Its header or its data, on a data member or a parity.
TEST(Recovery, DoesNotTakeALastCommitThatRottedForATornOne) {
  for (const int position : {0, 4}) {
    for (const uint64_t block : {2, 3}) {
      FilledArray array;
      for (int i = 0; i < 2; ++i) array.write_block(0, 0);
      array.cut_power();
      array.disk_of(0, position).corrupt(kLogOffset + block * kBlockBytes);
      array.start();
      EXPECT_EQ(array.member(array.slot_of(0, position)).failure.cause, FailureCause::damaged_log);
      EXPECT_EQ(array.read_all(), 0);
    }
  }
}

TEST(Recovery, MissesACommitThatRottedOnItsOnlyRemainingMember) {
  FilledArray array({.parity_members = 1});
  for (int i = 0; i < 2; ++i) array.write_block(0, 0);
  array.cut_power();
  array.unplug(array.slot_of(0, 4));
  array.disk_of(0, 0).corrupt(kLogOffset + 2 * kBlockBytes);
  EXPECT_THROW(array.start(), Error);
}

// The copy may lack one commit or many, a whole epoch of the log, or writes that skipped it.
TEST(Recovery, DropsACopyOfAMemberThatWasTakenWhileTheArrayRan) {
  for (const Consistency consistency : {Consistency::strict, Consistency::fast}) {
    for (int stripes = 0; stripes <= 16; ++stripes) {
      SCOPED_TRACE(stripes);
      FilledArray array({.stripes_per_region = 16, .log_bytes = 128 * kKiB});
      array.rig.options.consistency = consistency;
      array.restart();
      const uint64_t stripe_bytes = array.rig.geometry.stripe_bytes();
      array.write(15 * stripe_bytes, stripe_bytes);
      SimDisk& member = array.disk_of(0, 0);
      SimDisk& copy = array.rig.new_disk();
      copy.copy_from(member);

      array.write(0, std::max<uint64_t>(stripes * stripe_bytes, kBlockBytes));
      array.cut_power();
      member.copy_from(copy);
      array.start();
      EXPECT_FALSE(array.member(array.slot_of(0, 0)).is_live());
      EXPECT_EQ(array.read_all(), 0);
    }
  }
}

TEST(Recovery, DropsACopyThatWasTakenJustBeforeTheLogWasEmptied) {
  FilledArray array;
  array.write_block(0, 0);
  SimDisk& copy = array.rig.new_disk();
  copy.copy_from(array.disk_of(0, 0));
  array.write_block(0, 0);
  const auto epoch = [&array] {
    array.world.run(sleep_for(Rig::kTick / 100));
    const auto label = decode_label(array.disk_of(0, 1).peek(kLabelOffsets[0]))->label;
    const auto other = decode_label(array.disk_of(0, 1).peek(kLabelOffsets[1]))->label;
    return std::max(label, other, [](auto& a, auto& b) { return a.rank() < b.rank(); }).log_epoch;
  };
  for (const uint64_t before = epoch(); epoch() == before;) {
  }
  array.cut_power();
  array.disk_of(0, 0).copy_from(copy);
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

// Slice 0 has a new first data block beside its old parity, and awaits a resync, as does slice 1.
void tear(FilledArray& array) {
  array.rig.options.consistency = Consistency::fast;
  array.restart();
  array.write(array.rig.geometry.stripe_bytes(), array.rig.geometry.stripe_bytes());
  array.cut_power();
  array.spoil(0, 0);
  std::ranges::copy(array.disk_of(0, 0).peek(array.disk_offset(0)), array.contents.begin());
  array.unplug(array.slot_of(0, 1));
}

TEST(TornRegion, IsDecodedOnlyWhereAWitnessAgrees) {
  FilledArray array;
  tear(array);
  array.start();
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_EQ(array.read_block(0, 1), EIO);
    EXPECT_EQ(array.read_block(0, 0), 0);
    const uint64_t rest = array.rig.geometry.volume_offset(0, 1) + kBlockBytes;
    EXPECT_EQ(array.read(rest, array.contents.size() - rest), 0);
    array.wait_for_tasks();
    array.restart();
  }
  EXPECT_EQ(array.status().damage.undecided_rows, 1U);
}

TEST(TornRegion, WithNoWitnessGivesErrorsUntilItsMemberIsBack) {
  FilledArray array({.parity_members = 1});
  tear(array);
  array.start();
  array.wait_for_tasks();
  const uint64_t second_row = array.rig.geometry.volume_offset(0, 1) + kBlockBytes;
  EXPECT_EQ(array.read(second_row, kBlockBytes), EIO);
  array.write_block(0, 2);

  array.restart_with(array.slot_of(0, 1));
  EXPECT_EQ(array.read(second_row, kBlockBytes), 0);
  EXPECT_EQ(array.read_block(0, 1), EIO);
  array.scrub(RepairMode::trust_data);
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.status().damage.rows, 0U);
}

TEST(TornRegion, TakesWritesToTheMissingMemberAndGivesThemBack) {
  FilledArray array({.parity_members = 1});
  tear(array);
  array.rig.options.task_bytes_per_second = 1;
  array.start();
  array.write_block(0, 1);
  array.cut_power();
  array.start();
  EXPECT_EQ(array.read_block(0, 1), 0);
}

TEST(TornRegion, IsNotRebuiltFromParityThatNothingVouchesFor) {
  FilledArray array({.parity_members = 1});
  tear(array);
  array.start();
  array.add_spare();
  array.wait_for_tasks();
  EXPECT_EQ(array.read_block(0, 1), EIO);
  EXPECT_TRUE(array.has_reported(Event::Kind::data_lost));

  array.scrub(RepairMode::trust_parity);
  EXPECT_TRUE(array.status().lost_bytes.empty());
  const uint64_t rest = array.rig.geometry.volume_offset(0, 1) + kBlockBytes;
  EXPECT_EQ(array.read(rest, array.contents.size() - rest), 0);
}

}  // namespace
}  // namespace gfraid::sim
