// Blocks that read wrong, or not at all.
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

std::vector<uint64_t> row_offsets(const Geometry& geometry, uint64_t slice) {
  std::vector<uint64_t> offsets(geometry.data_members);
  for (int i = 0; i < geometry.data_members; ++i) offsets[i] = geometry.volume_offset(slice, i);
  return offsets;
}

TEST(Scrub, BlamesAndHealsUpToHalfAsManyMembersAsThereAreParities) {
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const int k = seed % 100 == 0 ? kMaxDataChunks : dice.between(2, 12);
    const int m = dice.between(2, kMaxParityChunks);
    FilledArray array({k, m, kBlockBytes, dice.pick<Layout>({Layout::md, Layout::rotating}), 2},
                      seed);
    const uint64_t slice = dice.below(2);
    const uint64_t at = array.disk_offset(slice);

    std::map<int, Block> originals;  // By slot.
    for (const size_t count = dice.between(1, m / 2); originals.size() < count;) {
      const int slot = dice.between(0, k + m - 1);
      if (originals.emplace(slot, array.disks[slot]->peek(at)).second) {
        array.disks[slot]->corrupt(at);
      }
    }
    array.scrub();

    ASSERT_EQ(array.status().scrub.healed_blocks, originals.size());
    for (int slot = 0; slot < k + m; ++slot) {
      ASSERT_EQ(array.member(slot).errors.corrupt_blocks, originals.count(slot)) << slot;
    }
    for (const auto& [slot, block] : originals) ASSERT_TRUE(array.disks[slot]->peek(at) == block);
  }
}

TEST(Scrub, SavesADataBlockBeforeItHealsIt) {
  FilledArray array;
  array.disk_of(3, 1).corrupt(array.disk_offset(3));
  const Block corrupt = array.disk_of(3, 1).peek(array.disk_offset(3));
  array.scrub();
  ASSERT_EQ(array.rig.host.saved_blocks.size(), 1U);
  EXPECT_EQ(array.rig.host.saved_blocks[0].volume_offset, array.rig.geometry.volume_offset(3, 1));
  EXPECT_TRUE(std::ranges::equal(array.rig.host.saved_blocks[0].bytes, corrupt));
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Scrub, ACheckOverwritesNothing) {
  FilledArray array;
  array.disk_of(3, 1).corrupt(array.disk_offset(3));
  array.scrub(RepairMode::check);
  array.stop();
  array.start();
  EXPECT_EQ(array.status().scrub.damaged_blocks, 1U);
  EXPECT_EQ(array.status().scrub.healed_blocks, 0U);
  EXPECT_TRUE(array.disk_of(3, 1).has_corrupt_blocks());
}

TEST(Scrub, ReportsWhatItCannotDecideAndLeavesItAlone) {
  for (const int m : {1, 3, 5}) {
    FilledArray array({.parity_members = m});
    const uint64_t at = array.disk_offset(5);
    for (int slot = 0; slot <= m / 2; ++slot) array.disks[slot]->corrupt(at);
    std::vector<Block> before(array.disks.size());
    std::ranges::transform(array.disks, before.begin(),
                           [at](SimDisk* disk) { return disk->peek(at); });
    array.scrub();

    const ArrayStatus status = array.status();
    EXPECT_EQ(status.scrub.undecided_rows, 1U);
    ASSERT_EQ(status.undecided_rows.size(), 1U);
    EXPECT_EQ(status.undecided_rows[0].volume_offsets, row_offsets(status.geometry, 5));
    for (size_t slot = 0; slot < before.size(); ++slot) {
      EXPECT_TRUE(array.disks[slot]->peek(at) == before[slot]);
    }
  }
}

TEST(Scrub, TrustsTheDataOnlyWhereNothingElseDecides) {
  FilledArray array({.parity_members = 3});
  const int k = array.rig.geometry.data_members;
  array.disk_of(2, 0).corrupt(array.disk_offset(2));
  for (const int position : {k, k + 1}) array.disk_of(5, position).corrupt(array.disk_offset(5));
  array.scrub(RepairMode::trust_data);
  EXPECT_EQ(array.status().scrub.healed_blocks, 1U);
  EXPECT_EQ(array.status().scrub.accepted_rows, 1U);
  array.scrub();
  EXPECT_EQ(array.status().scrub.damaged_blocks + array.status().scrub.undecided_rows, 0U);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Scrub, DoesNotTrustDataThatItCannotRead) {
  FilledArray array;
  array.stop();
  array.unplug(array.rig.geometry.slot_of(5, 0));
  array.disk_of(5, 1).corrupt(array.disk_offset(5));
  array.start();
  array.scrub(RepairMode::trust_data);
  EXPECT_EQ(array.status().scrub.undecided_rows, 1U);
  EXPECT_EQ(array.status().scrub.healed_blocks, 0U);
}

TEST(Verify, AReadHealsWhatItCanAndRefusesWhatItCannot) {
  FilledArray array;
  array.rig.options.verify = true;
  array.restart();
  array.disk_of(2, 0).corrupt(array.disk_offset(2));
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_EQ(array.rig.host.saved_blocks.size(), 1U);

  for (const int position : {0, 1}) {
    array.disk_of(4, position).fill_with_garbage(array.disk_offset(4), array.disk_offset(5));
  }
  EXPECT_EQ(array.read(array.rig.geometry.volume_offset(4, 0), kBlockBytes), EIO);
}

TEST(BadSector, IsReconstructedAndRewritten) {
  FilledArray array;
  array.disk_of(1, 0).make_unreadable(array.disk_offset(1));
  EXPECT_EQ(array.read_all(), 0);
  array.restart();
  EXPECT_FALSE(array.disk_of(1, 0).has_unreadable_blocks());
  EXPECT_EQ(array.member(array.rig.geometry.slot_of(1, 0)).errors.read_errors, 1U);
  EXPECT_EQ(array.status().state, ArrayState::healthy);
}

TEST(Rebuild, ListsWhatABadSectorCostsUntilItIsRewritten) {
  FilledArray array({.parity_members = 1});
  array.disk_of(6, 2).make_unreadable(array.disk_offset(6));
  array.rebuild(array.rig.geometry.slot_of(6, 0));
  EXPECT_TRUE(array.has_reported(Event::Kind::data_lost));
  array.restart();

  const std::vector<uint64_t> row = row_offsets(array.rig.geometry, 6);
  EXPECT_EQ(array.status().lost_bytes,
            (std::vector<Range>{{row[0], row[0] + kBlockBytes}, {row[2], row[2] + kBlockBytes}}));
  EXPECT_EQ(array.read(row[0], kSectorBytes), EIO);
  EXPECT_EQ(array.read(row[0] + kBlockBytes, row[2] - row[0] - kBlockBytes), 0);

  array.write(row[0], kSectorBytes);
  array.cut_power();
  array.start();
  EXPECT_EQ(array.read(row[0], kSectorBytes), 0);
  EXPECT_EQ(array.read(row[0] + kSectorBytes, kSectorBytes), EIO);
  array.write(row[0], kBlockBytes);
  array.write(row[2], kBlockBytes);
  EXPECT_EQ(array.read_all(), 0);
  array.scrub();
  EXPECT_EQ(array.status().scrub.undecided_rows, 0U);
}

TEST(Rebuild, CorrectsDamageWithTwoParitiesToSpare) {
  FilledArray array({.parity_members = 3});
  array.disk_of(6, 2).corrupt(array.disk_offset(6));
  array.rebuild(array.rig.geometry.slot_of(6, 0));
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Rebuild, DoesNotPassOffDamageAsDataWithOneParityToSpare) {
  FilledArray array;
  array.disk_of(6, 2).corrupt(array.disk_offset(6));
  array.rebuild(array.rig.geometry.slot_of(6, 0));
  EXPECT_EQ(array.read(array.rig.geometry.volume_offset(6, 0), kBlockBytes), EIO);
  EXPECT_EQ(array.status().undecided_rows.size(), 1U);
}

TEST(Rebuild, LeavesNoFalseWitnessInARowThatItCannotDecide) {
  for (const int position : {0, 4, 5}) {
    FilledArray array;
    array.disk_of(6, 2).corrupt(array.disk_offset(6));
    array.rebuild(array.rig.geometry.slot_of(6, position));
    array.scrub();
    EXPECT_EQ(array.status().scrub.undecided_rows, 1U) << position;
    EXPECT_EQ(array.status().scrub.healed_blocks, 0U) << position;
  }
}

TEST(Replacement, SuppliesWhatItsPredecessorCanNoLongerRead) {
  FilledArray array({.parity_members = 1, .stripes = 64});
  array.rig.array->limit_tasks(uint64_t{50} * array.rig.geometry.slice_width_bytes());
  array.world.run(
      array.rig.array->replace(array.member(array.slot_of(0, 0)).uuid, array.plug_new_disk()));
  array.wait(20 * Rig::kTick);
  for (const int position : {0, 1})
    array.disk_of(0, position).make_unreadable(array.disk_offset(0));
  ASSERT_TRUE(array.status().task);
  EXPECT_EQ(array.read_all(), 0);
}

}  // namespace
}  // namespace gfraid::sim
