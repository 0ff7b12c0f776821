// The record of doubts: what goes on it, what it prevents, and what takes a row off it.
#include "assembly/assemble.h"
#include "sim/filled_array.h"
#include "sim/md_stand_in.h"

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kSlice = 6;

Block first_block(const FilledArray& array, int position) {
  return array.disk_of(kSlice, position).peek(array.disk_offset(kSlice));
}

// As a client sees it from now on.
void accept(FilledArray& array, int position) {
  std::ranges::copy(first_block(array, position),
                    &array.contents[array.rig.geometry.volume_offset(kSlice, position)]);
}

// One parity of a row has rotted, and all the others are rebuilt.
TEST(Doubt, NoRebuildLeadsAScrubToAGoodBlock) {
  for (int m = 2; m <= kMaxParityChunks; ++m) {
    FilledArray array({.parity_members = m});
    array.spoil(kSlice, 4);
    array.stop();
    for (int parity = 1; parity < m; ++parity) array.unplug(array.slot_of(kSlice, 4 + parity));
    array.start();
    for (int parity = 1; parity < m; ++parity) array.add_spare();
    array.wait_for_tasks();
    array.scrub();
    EXPECT_EQ(array.read_all(), 0) << m;
    EXPECT_EQ(array.status().damage.undecided_rows, 1U) << m;
  }
}

TEST(Doubt, NothingIsHealedTowardsTheInvertedBlocksOfTheFirstRelease) {
  for (const bool rot_is_still_there : {true, false}) {
    FilledArray array({.parity_members = 4});
    array.stop();
    for (const int position : {5, 6, 7}) {
      Block block = first_block(array, position);
      for (std::byte& byte : block) byte = ~byte;
      array.disk_of(kSlice, position).poke(array.disk_offset(kSlice), block);
    }
    array.spoil(kSlice, 4);
    if (!rot_is_still_there) array.unplug(array.slot_of(kSlice, 4));
    Assembly assembly =
        assemble(array.world.run(Rig::examine(array.rig.disks)), {}, false, array.rig.host);
    assembly.label.may_have_inverted_blocks = true;
    array.world.run(array.rig.start(std::move(assembly)));
    array.restart();
    array.spoil(kSlice + 1, 0);
    array.scrub();
    EXPECT_EQ(array.status().scrub.healed_blocks, 1U);
    EXPECT_EQ(array.status().scrub.undecided_rows, 1U);
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(Doubt, ACleanScrubRulesOutInvertedBlocks) {
  FilledArray array;
  array.stop();
  Assembly assembly =
      assemble(array.world.run(Rig::examine(array.rig.disks)), {}, false, array.rig.host);
  assembly.label.may_have_inverted_blocks = true;
  array.world.run(array.rig.start(std::move(assembly)));
  array.scrub();
  array.restart();
  Block block = first_block(array, 0);
  for (std::byte& byte : block) byte = ~byte;
  array.disk_of(kSlice, 0).poke(array.disk_offset(kSlice), block);
  array.scrub();
  EXPECT_EQ(array.status().scrub.healed_blocks, 1U);
  EXPECT_EQ(array.read_all(), 0);
}

// With a write to its region or without, and with a scrub in between or without.
TEST(Doubt, AMemberThatReturnsIsAWitnessBeforeItIsOverwritten) {
  for (int variant = 0; variant < 8; ++variant) {
    SCOPED_TRACE(variant);
    FilledArray array;
    const int slot = array.slot_of(kSlice, (variant & 1) != 0 ? 1 : 5);
    array.spoil(kSlice, 0);
    array.restart_without(slot);
    if ((variant & 2) != 0) array.write_block(kSlice + 1, 0);
    if ((variant & 4) != 0) array.scrub();
    array.restart_with(slot);
    array.scrub();
    EXPECT_EQ(array.read_all(), 0);
    EXPECT_EQ(array.status().damage.rows, 0U);
  }
}

// Two parities have rotted, two data members are away, and one of those is written to.
TEST(Doubt, ABlockThatAWriteHadToGiveUpComesBackWithItsMember) {
  for (const size_t length : {size_t{kSectorBytes}, size_t{kBlockBytes}}) {
    for (const bool is_written_as_it_returns : {false, true}) {
      FilledArray array;
      for (const int position : {4, 5}) array.spoil(kSlice, position);
      array.scrub();
      for (const int position : {0, 1}) array.restart_without(array.slot_of(kSlice, position));
      array.write(array.rig.geometry.volume_offset(kSlice, 0), length);
      EXPECT_EQ(array.read_block(kSlice, 1), EIO);

      array.rig.array->pause_tasks(true);
      for (const int position : {0, 1}) {
        array.plug(array.disk_of(kSlice, position));
        array.world.run(array.rig.add(array.world.run(Rig::examine(*array.rig.disks.back()))));
      }
      if (is_written_as_it_returns) {
        array.write(array.rig.geometry.volume_offset(kSlice, 1), kSectorBytes);
      }
      array.rig.array->pause_tasks(false);
      array.wait_for_tasks();
      EXPECT_EQ(array.read_block(kSlice, 0), 0);
      EXPECT_EQ(array.read_block(kSlice, 1), is_written_as_it_returns ? EIO : 0);
    }
  }
}

TEST(Doubt, RotIsNotFoldedInAsAStrandedBlockComesBack) {
  FilledArray array({.parity_members = 5});
  for (const int position : {5, 6, 7}) array.spoil(kSlice, position);
  array.scrub();
  for (const int position : {0, 1}) array.restart_without(array.slot_of(kSlice, position));
  array.write_block(kSlice, 0);
  array.spoil(kSlice, 4);
  array.restart_with(array.slot_of(kSlice, 1));
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Doubt, ARebuiltBlockCountsThoughItsPredecessorWasWrong) {
  FilledArray array;
  array.spoil(kSlice, 1);
  array.scrub(RepairMode::check);
  EXPECT_EQ(array.status().can_lose, 1);
  for (const int position : {1, 2}) array.restart_without(array.slot_of(kSlice, position));
  array.world.run(
      array.rig.array->replace(array.member(array.slot_of(kSlice, 1)).uuid, array.plug_new_disk()));
  array.wait_for_tasks();
  EXPECT_EQ(array.status().can_lose, 1);
  array.restart_without(array.slot_of(kSlice, 3));
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Doubt, NoMemberIsFailedUnforcedThatADamagedRowNeeds) {
  FilledArray array({.parity_members = 1});
  array.spoil(kSlice, 4);
  array.scrub();
  EXPECT_EQ(array.status().can_lose, 0);
  EXPECT_THROW(array.world.run(array.rig.array->fail(array.member(0).uuid, false)), Error);
  array.scrub(RepairMode::trust_data);
  EXPECT_EQ(array.status().can_lose, 1);
  array.rebuild(0);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Doubt, StaleBlocksThatAgreeDoNotUndoAWrite) {
  FilledArray array({.parity_members = 4});
  array.stop();
  for (const int position : {5, 6, 7}) array.unplug(array.slot_of(kSlice, position));
  array.start();
  array.write_block(kSlice, 0);
  array.stop();
  array.spoil(kSlice, 4);
  array.rig.disks = array.disks;
  array.start();
  array.wait_for_tasks();
  array.scrub();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Doubt, ARebuildBesideACatchUpLeavesTheUnwrittenRegionsTheirWitness) {
  FilledArray array;
  array.spoil(kSlice, 0);
  array.restart_without(array.slot_of(kSlice, 1));
  array.restart_without(array.slot_of(kSlice, 5));
  array.rig.array->pause_tasks(true);
  array.plug(array.disk_of(kSlice, 1));
  array.world.run(array.rig.add(array.world.run(Rig::examine(array.disk_of(kSlice, 1)))));
  array.add_spare();
  array.rig.array->pause_tasks(false);
  array.wait_for_tasks();
  EXPECT_EQ(array.read_block(kSlice, 1), 0);
  EXPECT_EQ(array.status().damage.undecided_rows, 1U);
}

TEST(Doubt, AMemberThatWasBrieflyAwayKeepsItsBlockInAMismatch) {
  FilledArray array({.parity_members = 1});
  array.spoil(kSlice, 4);
  array.scrub();
  array.restart_without(array.slot_of(kSlice, 1));
  EXPECT_EQ(array.read_block(kSlice, 1), EIO);
  array.write_block(kSlice + 1, 0);
  array.restart_with(array.slot_of(kSlice, 1));
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Doubt, ARebuildGivesUpNothingThatAnAbsentMemberCanBringBack) {
  FilledArray array;
  array.stop();
  array.disk_of(kSlice, 2).make_unreadable(array.disk_offset(kSlice));
  const int lost = std::min(array.slot_of(kSlice, 0), array.slot_of(kSlice, 1));
  const int away = std::max(array.slot_of(kSlice, 0), array.slot_of(kSlice, 1));
  for (const int slot : {lost, away}) array.unplug(slot);
  array.start();
  array.add_spare();
  array.wait_for_tasks();
  EXPECT_EQ(array.status().lost_bytes.size(), 2U);  // The absent member's block is an error too.

  array.restart_with(away);
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.status().damage.rows, 0U);
}

TEST(Doubt, TrustingTheDataReachesAParityThatIsAway) {
  FilledArray array({.data_members = 2});
  array.spoil(kSlice, 0);
  accept(array, 0);
  array.restart_without(array.slot_of(kSlice, 3));
  array.scrub(RepairMode::trust_data);
  EXPECT_EQ(array.status().scrub.healed_blocks, 0U);
  EXPECT_EQ(array.status().scrub.accepted_rows, 1U);
  array.restart_with(array.slot_of(kSlice, 3));
  for (const int position : {0, 1}) array.restart_without(array.slot_of(kSlice, position));
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Doubt, TrustingTheParityUndoesTheDamageOfAMemberThatHasGone) {
  FilledArray array({.parity_members = 1});
  array.spoil(kSlice, 0);
  array.scrub();
  array.rebuild(array.slot_of(kSlice, 0), true);
  array.scrub(RepairMode::trust_data);
  EXPECT_EQ(array.read_block(kSlice, 0), EIO);
  array.scrub(RepairMode::trust_parity);
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.status().damage.rows, 0U);
}

TEST(Doubt, OutlivesCutsAndScrubsThatWereOnlyBegun) {
  FilledArray array;
  for (const int position : {4, 5}) array.spoil(kSlice, position);
  array.spoil(kSlice + 1, 0);
  array.disk_of(kSlice + 2, 0).make_unreadable(array.disk_offset(kSlice + 2));
  array.scrub(RepairMode::check);
  array.rig.array->limit_tasks(1);
  array.world.run(array.rig.array->scrub(RepairMode::heal));
  array.world.run(array.rig.array->cancel_task());
  array.cut_power();
  array.start();
  EXPECT_EQ(array.status().damage.rows, 3U);
  EXPECT_EQ(array.status().undecided_rows.size(), 1U);

  array.scrub();
  EXPECT_EQ(array.status().scrub.healed_blocks, 2U);
  EXPECT_EQ(array.status().damage.rows, 1U);
}

// More of them than are recorded block by block.
TEST(Doubt, NoBlockThatACheckHasTracedIsServed) {
  FilledArray array({.data_members = 2, .chunk_bytes = 64 * kKiB, .stripes = 300});
  for (uint64_t row = 0; row < 4800; row += 2) {
    const uint64_t at = array.disk_offset(0) + row * kBlockBytes;
    array.disks[1]->fill_with_garbage(at, at + kBlockBytes);
  }
  array.scrub(RepairMode::check);
  EXPECT_EQ(array.status().damage.rows, 2400U);
  for (uint64_t at = 0; at < array.contents.size(); at += 512 * kKiB)
    EXPECT_EQ(array.read(at, 512 * kKiB), 0);
  array.scrub();
  EXPECT_EQ(array.status().damage.rows, 0U);
}

TEST(Doubt, ARestoredBlockIsNeitherHealedAwayNorDecodedWrong) {
  FilledArray array({.parity_members = 3});
  for (const int position : {0, 1}) array.spoil(kSlice, position);
  accept(array, 1);
  array.scrub();
  array.write_block(kSlice, 0);
  array.restart_without(array.slot_of(kSlice, 0));
  EXPECT_EQ(array.read_block(kSlice, 0), EIO);
  array.restart_with(array.slot_of(kSlice, 0));
  array.restart_without(array.slot_of(kSlice, 1));
  array.scrub();
  EXPECT_EQ(array.read_block(kSlice, 0), 0);
}

TEST(Doubt, AWriteKeepsTheEvidenceForAMemberThatIsAway) {
  FilledArray array({.data_members = 3});
  array.spoil(kSlice, 0);
  array.restart_without(array.slot_of(kSlice, 1));
  array.scrub();
  array.write_block(kSlice, 2);
  array.restart_with(array.slot_of(kSlice, 1));
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Doubt, AWriteDoesNotFoldInABlockThatACheckHasTraced) {
  FilledArray array({.data_members = 2});
  array.spoil(kSlice, 0);
  array.scrub(RepairMode::check);
  array.write_block(kSlice, 1);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Doubt, AWriteToAMissingBlockIsKeptAndTheRowStaysOnRecord) {
  FilledArray array;
  array.spoil(kSlice, 0);
  array.restart_without(array.slot_of(kSlice, 1));
  array.scrub();
  array.write_block(kSlice, 1);
  EXPECT_EQ(array.read_block(kSlice, 1), 0);
  array.restart_with(array.slot_of(kSlice, 1));
  array.scrub();
  EXPECT_EQ(array.status().undecided_rows.size(), 1U);
  array.scrub(RepairMode::trust_data);
  EXPECT_EQ(array.status().damage.rows, 0U);
}

TEST(Doubt, EndsWhenTheRowIsWrittenAnewOrDiscarded) {
  FilledArray array({.parity_members = 1});
  const uint64_t stripe_bytes = array.rig.geometry.stripe_bytes();
  for (const uint64_t slice : {1, 2}) array.spoil(slice, 0);
  array.scrub();
  array.write(stripe_bytes, stripe_bytes);
  EXPECT_EQ(
      array.world.run(array.rig.array->volume().discard(2 * stripe_bytes, stripe_bytes, true)), 0);
  array.cut_power();
  array.start();
  EXPECT_EQ(array.status().damage.rows, 0U);
}

TEST(Doubt, ABadSectorIsNotRewrittenFromRot) {
  FilledArray array({.parity_members = 3});
  array.spoil(kSlice, 1);
  array.disk_of(kSlice, 0).make_unreadable(array.disk_offset(kSlice));
  array.write(array.rig.geometry.volume_offset(kSlice, 0), kSectorBytes);
  array.wait(1s);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Doubt, KeepsMdOutForAsLongAsItWouldMisread) {
  for (const bool is_given_up : {true, false}) {
    FilledArray array({.parity_members = is_given_up ? 1 : 2});
    array.spoil(kSlice, 2);
    if (is_given_up) array.disk_of(kSlice, 2).make_unreadable(array.disk_offset(kSlice));
    array.rebuild(array.slot_of(kSlice, 0));
    array.cut_power();
    EXPECT_TRUE(MdStandIn(array.rig).members().empty());
    array.start();
    array.write(0, array.contents.size());
    array.stop();
    EXPECT_TRUE(MdStandIn(array.rig).is_whole());
  }
}

TEST(Doubt, IsNotForgottenWhenMdMakesTheParityFit) {
  FilledArray array({.parity_members = 1});
  array.spoil(kSlice, 0);
  array.scrub();
  array.stop();
  MdStandIn(array.rig).write(0, Block());
  array.start();
  array.scrub();
  EXPECT_EQ(array.status().undecided_rows.size(), 1U);
}

TEST(LostRanges, AreListedAllOrNone) {
  RangeSet nearly_full;
  for (uint64_t i = 1; i < kMaxLostRanges * 3 / 4; ++i)
    nearly_full.insert({i * kMiB, i * kMiB + 1});
  LostBytes lost(nearly_full);
  EXPECT_FALSE(lost.insert({{0, 1}, {2, 3}}));
  EXPECT_TRUE(lost.snapshot() == nearly_full);
}

TEST(Report, SaysWhatAScrubCouldNotCheck) {
  FilledArray array({.parity_members = 1});
  array.restart_without(0);
  array.scrub();
  EXPECT_EQ(array.status().scrub.unchecked_rows,
            array.rig.geometry.member_data_bytes / kBlockBytes);
  EXPECT_NE(array.rig.host.events.back().message.find("could not be checked"), std::string::npos);
}

TEST(Report, AMemberThatIsWrongNearlyEverywhereIsHealedAndFailing) {
  FilledArray array;
  array.rig.host.can_save_blocks = false;
  array.disks[2]->fill_with_garbage(array.disk_offset(1), array.disks[2]->info().size_bytes);
  array.scrub();
  EXPECT_EQ(array.status_of(2).condition, Condition::failing);
  array.restart_without(0);
  array.restart_without(1);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Pause, OfAScrubHoldsUpNoRebuild) {
  for (const bool is_cancelled : {true, false}) {
    FilledArray array;
    array.add_spare();
    array.rig.array->limit_tasks(1);
    array.world.run(array.rig.array->scrub(RepairMode::heal));
    array.rig.array->pause_tasks(true);
    array.rig.array->limit_tasks(0);
    if (is_cancelled) array.world.run(array.rig.array->cancel_task());
    array.disks[0]->set_fault(Fault::vanished);
    array.wait(10s);
    EXPECT_EQ(array.status().can_lose, 2);
    EXPECT_EQ(array.status().task.has_value(), !is_cancelled);
  }
}

TEST(Pause, ShowsEvenWithNoTask) {
  FilledArray array;
  array.rig.array->pause_tasks(true);
  EXPECT_TRUE(array.status().is_paused);
  array.world.run(array.rig.array->cancel_task());
  EXPECT_FALSE(array.status().is_paused);
}

}  // namespace
}  // namespace gfraid::sim
