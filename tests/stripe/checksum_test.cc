// What the checksums add to reads, updates and repairs: promise P9.

#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

enum class Harm { corruption, rollback };

struct Case {
  int data_members;
  int parity_members;
  Harm harm;
};

Shape with_sums(int data_members, int parity_members) {
  return {.data_members = data_members,
          .parity_members = parity_members,
          .table_copies = parity_members + 1,
          .sums_per_page = 48};
}

// Its first m members hold nothing right past their logs, in their shares of the table too.
class BadMembers : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    array_.stop();
    std::vector<SimDisk*> pasts;
    for (int slot = 0; slot < m_; ++slot) {
      pasts.push_back(&array_.rig.new_disk());
      if (GetParam().harm == Harm::rollback) pasts.back()->copy_from(*array_.disks[slot]);
    }
    array_.start();
    array_.write(0, array_.contents.size());
    array_.stop();
    for (int slot = 0; slot < m_; ++slot) {
      SimDisk& disk = *array_.disks[slot];
      const uint64_t end = array_.rig.share_on(disk).end;
      for (uint64_t at = array_.rig.data_offset; at < end; at += kBlockBytes) {
        disk.poke(at, pasts[slot]->peek(at));
      }
    }
    array_.start();
  }

  void expect_only_they_are_blamed_and_all_is_healed() {
    array_.scrub();
    for (int slot = 0; slot < array_.rig.geometry.slots(); ++slot) {
      EXPECT_EQ(array_.member(slot).errors.corrupt_blocks > 0, slot < m_) << slot;
    }
    array_.scrub();
    EXPECT_EQ(array_.status().scrub.damaged_blocks, 0);
    EXPECT_EQ(array_.status().damage.rows, 0);
    array_.stop();
    for (int lost = 0; lost < m_; ++lost) array_.unplug(array_.rig.geometry.slots() - 1 - lost);
    array_.start();
    EXPECT_EQ(array_.read_all(), 0);
  }

  const int m_ = GetParam().parity_members;
  FilledArray array_{with_sums(GetParam().data_members, m_)};
};

TEST_P(BadMembers, DoNotShowInPlainReads) {
  EXPECT_EQ(array_.read_all(), 0);
  EXPECT_TRUE(array_.has_reported(Event::Kind::corruption_found));
  EXPECT_TRUE(array_.rig.host.saved_blocks.empty());
  expect_only_they_are_blamed_and_all_is_healed();
}

TEST_P(BadMembers, AreNotFoldedInBySmallWrites) {
  for (uint64_t at = 0; at < array_.contents.size(); at += 7 * kBlockBytes) {
    array_.write(at + kSectorBytes, kSectorBytes);
  }
  expect_only_they_are_blamed_and_all_is_healed();
}

TEST_P(BadMembers, AreNamedAndHealedByAScrub) {
  array_.scrub();
  const ScrubRecord scrub = array_.status().scrub;
  EXPECT_EQ(scrub.damaged_blocks, m_ * array_.rig.geometry.member_data_bytes / kBlockBytes);
  EXPECT_EQ(scrub.healed_blocks, scrub.damaged_blocks);
  expect_only_they_are_blamed_and_all_is_healed();
}

TEST_P(BadMembers, AndOneMoreBadBlockGiveAnError) {
  uint64_t slice = 0;
  while (array_.slot_of(slice, 0) < m_ && slice + 1 < array_.rig.geometry.slices()) ++slice;
  if (array_.slot_of(slice, 0) >= m_) {
    array_.spoil(slice, 0);
  } else {
    array_.spoil(slice, array_.rig.geometry.slots() - 1);
  }
  const Block before = array_.disk_of(slice, 0).peek(array_.disk_offset(slice));
  EXPECT_EQ(array_.read_block(slice, 0), EIO);
  array_.scrub();
  EXPECT_EQ(array_.status().damage.undecided_rows, 1);
  EXPECT_EQ(array_.disk_of(slice, 0).peek(array_.disk_offset(slice)), before);
}

std::string name_of_case(const testing::TestParamInfo<Case>& info) {
  return fmt::format("{}_{}_{}", info.param.data_members, info.param.parity_members,
                     info.param.harm == Harm::rollback ? "rolled_back" : "corrupt");
}

INSTANTIATE_TEST_SUITE_P(Checksums, BadMembers,
                         testing::Values(Case{4, 1, Harm::corruption}, Case{4, 1, Harm::rollback},
                                         Case{6, 3, Harm::corruption}, Case{6, 3, Harm::rollback},
                                         Case{3, 5, Harm::corruption}, Case{3, 5, Harm::rollback}),
                         name_of_case);

// Every member loses one write, so the parities agree with the old data.
void lose_a_write_everywhere(FilledArray& array) {
  std::vector<Block> row;
  row.reserve(array.disks.size());
  for (const SimDisk* disk : array.disks) row.push_back(disk->peek(array.disk_offset(1)));
  array.write_block(1, 2);
  array.restart();
  for (size_t slot = 0; slot < row.size(); ++slot) {
    array.disks[slot]->poke(array.disk_offset(1), row[slot]);
  }
}

TEST(Checksums, WinOverParitiesThatAgree) {
  FilledArray array(with_sums(4, 2));
  const Bytes old_contents = array.contents;
  lose_a_write_everywhere(array);
  EXPECT_EQ(array.read_block(1, 2), EIO);
  EXPECT_EQ(array.read_block(1, 1), 0);
  array.scrub();
  EXPECT_EQ(array.status().scrub.undecided_rows, 1);
  EXPECT_EQ(array.member(array.slot_of(1, 2)).errors.corrupt_blocks, 0);

  array.scrub(RepairMode::trust_data);
  array.contents = old_contents;
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.status().damage.rows, 0);
}

TEST(Checksums, LetABackupMendARefutedRow) {
  FilledArray array(with_sums(4, 2));
  lose_a_write_everywhere(array);
  array.scrub();
  array.write_block(1, 2);
  EXPECT_EQ(array.status().damage.rows, 0);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Checksums, KeepAWriteFromGivingUpNeighboursThatFitNoSum) {
  FilledArray array(with_sums(4, 1));
  for (const int position : {0, 1, 2}) array.spoil(1, position);
  const Block neighbour = array.disk_of(1, 1).peek(array.disk_offset(1));
  array.write_block(1, 0);
  array.cut_power();
  array.start();
  EXPECT_EQ(array.read_block(1, 0), 0);
  EXPECT_EQ(array.read_block(1, 1), EIO);
  EXPECT_TRUE(array.status().lost_bytes.empty());
  EXPECT_EQ(array.disk_of(1, 1).peek(array.disk_offset(1)), neighbour);

  array.write_block(1, 1);
  EXPECT_EQ(array.status().damage.undecided_rows, 1);
  array.write_block(1, 2);
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.status().damage.rows, 0);
}

TEST(Checksums, KeepARebuildFromSpreadingDamageOrGivingItUp) {
  FilledArray array(with_sums(4, 1));
  const Block right = array.disk_of(1, 0).peek(array.disk_offset(1));
  array.spoil(1, 0);
  array.rebuild(array.slot_of(1, 3));
  EXPECT_EQ(array.read_block(1, 0), EIO);
  EXPECT_EQ(array.read_block(1, 3), EIO);

  array.disk_of(1, 0).poke(array.disk_offset(1), right);
  array.scrub();
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.status().damage.rows, 0);
}

TEST(Checksums, ShowThatAMemberWhichWasAwayCanMendARow) {
  FilledArray array(with_sums(4, 1));
  const int away = array.slot_of(1, 3);
  array.restart_without(away);
  array.write_block(0, 0);
  array.spoil(1, 0);
  EXPECT_EQ(array.read_block(1, 0), EIO);
  array.restart_with(away);
  array.scrub();
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.status().damage.rows, 0);
}

TEST(Checksums, CatchAWrongDecodeAndTryAnotherParity) {
  FilledArray array(with_sums(4, 2));
  array.restart_without(array.slot_of(1, 0));
  array.spoil(1, 4);
  EXPECT_EQ(array.read_block(1, 0), 0);
  EXPECT_EQ(array.member(array.slot_of(1, 4)).errors.corrupt_blocks, 1);
}

TEST(Checksums, AreNotTakenFromARowWhoseParityDisagrees) {
  Shape shape{.parity_members = 1};
  FilledArray array(shape);
  const Block right = array.disk_of(1, 0).peek(array.disk_offset(1));
  array.spoil(1, 0);
  array.world.run(array.rig.array->turn_on_checksums(nullptr));
  array.wait_for_tasks();
  EXPECT_EQ(array.status().damage.undecided_rows, 1);
  array.disk_of(1, 0).poke(array.disk_offset(1), right);
  EXPECT_EQ(array.read_all(), 0);
}

}  // namespace
}  // namespace gfraid::sim
