// The table of checksums: through cuts, losses and damage, and as it comes and goes.

#include "sim/blank_array.h"

namespace gfraid::sim {
namespace {

constexpr Shape kTwoCopies{.stripes = 32, .table_copies = 2, .sums_per_page = 16};

bool is_covered(const FilledArray& array) {
  const ArrayStatus status = array.status();
  return status.checksums && status.checksums->covered_bytes == status.used_bytes;
}

// Spoils a block of each slice. Only its sum can tell a plain read.
void expect_every_slice_checked(FilledArray& array) {
  for (uint64_t slice = 0; slice < array.rig.geometry.slices(); ++slice) {
    const int position = static_cast<int>(slice % array.rig.geometry.data_members);
    if (array.disk_of(slice, position).is_open()) array.spoil(slice, position);
  }
  EXPECT_EQ(array.read_all(), 0);
}

void destroy_table(FilledArray& array, uint64_t spared_bytes) {
  for (SimDisk* disk : array.disks) {
    const Range share = array.rig.share_on(*disk);
    disk->fill_with_garbage(share.begin + spared_bytes, share.end);
  }
}

TEST(SumTable, IsNeverNeededAndIsMadeAnew) {
  for (const uint64_t spared_bytes : {0U, kBlockBytes}) {
    FilledArray array(kTwoCopies);
    array.stop();
    destroy_table(array, spared_bytes);
    array.start();
    EXPECT_EQ(is_covered(array), spared_bytes != 0) << "lost pages show only when they are read";
    EXPECT_EQ(array.read_all(), 0);
    array.wait(2 * Rig::kTick);
    array.wait_for_tasks();
    EXPECT_TRUE(is_covered(array));
    array.restart();
    expect_every_slice_checked(array);
  }
}

TEST(SumTable, KnowsAnOldCopyOfItself) {
  FilledArray array(kTwoCopies);
  array.stop();
  std::vector<SimDisk*> pasts;
  for (const SimDisk* disk : array.disks)
    pasts.emplace_back(&array.rig.new_disk())->copy_from(*disk);
  array.start();
  array.write(0, array.contents.size());
  array.stop();
  for (size_t slot = 0; slot < pasts.size(); ++slot) {
    const Range share = array.rig.share_on(*array.disks[slot]);
    for (uint64_t at = share.begin; at < share.end; at += kBlockBytes) {
      array.disks[slot]->poke(at, pasts[slot]->peek(at));
    }
  }
  array.start();
  EXPECT_EQ(array.status().checksums->covered_bytes, 0);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(SumTable, TakesTheNewerCopyOfAPage) {
  for (const int stale : {0, 1}) {
    FilledArray array(kTwoCopies);
    SimDisk& disk = *array.disks[stale];
    const uint64_t first_page = array.rig.share_on(disk).begin + kBlockBytes;
    const Block old_page = disk.peek(first_page);
    array.write_block(0, 0);
    array.stop();
    disk.poke(first_page, old_page);
    array.start();
    EXPECT_EQ(array.read_all(), 0);
    array.stop();
    EXPECT_NE(disk.peek(first_page), old_page) << "the copy is mended";
  }
}

TEST(SumTable, GetsTheSumsOfLoggedWritesBackAfterACut) {
  FilledArray array(kTwoCopies);
  for (uint64_t slice = 0; slice < 8; ++slice)
    array.write_block(slice, static_cast<int>(slice % 4));
  array.cut_power();
  array.start();
  EXPECT_TRUE(is_covered(array));
  expect_every_slice_checked(array);
}

TEST(SumTable, IsGivenToRebuiltAndReturningMembers) {
  FilledArray array(kTwoCopies);
  array.restart_without(0);
  array.write(0, array.contents.size() / 2);
  array.restart_with(0);
  array.rebuild(2);
  for (const int other : {1, 3}) {
    array.restart_without(other);
    EXPECT_TRUE(is_covered(array));
    expect_every_slice_checked(array);
    array.restart_with(other);
  }
}

TEST(SumTable, SaysWhatItLosesWithBothHoldersOfAPage) {
  FilledArray array(kTwoCopies);
  array.unplug(0);
  array.restart_without(1);
  EXPECT_FALSE(is_covered(array));
  array.write(0, array.contents.size());
  array.plug(*array.disks[0]);
  array.restart_with(1);
  EXPECT_TRUE(is_covered(array));
  expect_every_slice_checked(array);
}

TEST(SumTable, IsNotBelievedAfterMdHasWritten) {
  FilledArray array(kTwoCopies);
  array.stop();
  Block block{};
  MdStandIn(array.rig).write(kBlockBytes, block);
  std::ranges::copy(block, &array.contents[kBlockBytes]);
  array.start();
  EXPECT_EQ(array.status().checksums->covered_bytes, 0);
  EXPECT_EQ(array.read_all(), 0);
  array.wait_for_tasks();
  expect_every_slice_checked(array);
}

TEST(SumTable, OutlastsAGlitchOfEveryMember) {
  FilledArray array(kTwoCopies);
  array.spoil(0, 0);
  for (SimDisk* disk : array.disks) disk->set_fault(Fault::unreadable, 10 * Rig::kTick);
  EXPECT_EQ(array.read_block(0, 0), 0);
  EXPECT_TRUE(is_covered(array));
}

TEST(SumTable, DoesNotWaitForAHolderThatHangs) {
  FilledArray array(kTwoCopies);
  array.disks[0]->set_fault(Fault::hung, 40 * Rig::kTick);
  EXPECT_LT(array.time_of([&] { EXPECT_EQ(array.read_all(), 0); }), 4 * Rig::kTick);
  array.wait(40 * Rig::kTick);
}

TEST(SumTable, IsMendedByAScrubWhereAReadDidNotWaitForTheBadCopy) {
  FilledArray array(kTwoCopies);
  const uint64_t first_page = array.rig.share_on(*array.disks[0]).begin + kBlockBytes;
  array.restart();
  array.disks[0]->corrupt(first_page);
  array.disks[0]->set_fault(Fault::hung, 10 * Rig::kTick);
  EXPECT_EQ(array.read_all(), 0);
  array.wait(20 * Rig::kTick);
  array.scrub();
  array.stop();
  EXPECT_FALSE(array.disks[0]->is_damaged(first_page));
}

TEST(SumTable, DoesNotWaitForAHungHolderOfPagesThatWereNeverWritten) {
  FilledArray array({.stripes = 400});
  array.rig.array->limit_tasks(kKiB);
  array.world.run(array.rig.array->turn_on_checksums(nullptr));
  array.rig.array->pause_tasks(true);
  array.wait(2 * Rig::kTick);
  array.disks[3]->set_fault(Fault::hung, 40 * Rig::kTick);
  EXPECT_LT(array.time_of([&] { EXPECT_EQ(array.read_all(), 0); }), 8 * Rig::kTick);
  array.wait(40 * Rig::kTick);
}

TEST(SumTable, NeitherWritesNorBelievesAStaleCopyWhileTheNewerIsOutOfReach) {
  for (const bool writes_first : {true, false}) {
    FilledArray array(kTwoCopies);
    const uint64_t first_page = array.rig.share_on(*array.disks[0]).begin + kBlockBytes;
    const Block old_page = array.disks[0]->peek(first_page);
    array.write_block(0, 2);
    array.stop();
    array.disks[0]->poke(first_page, old_page);
    array.start();
    array.disks[1]->set_fault(Fault::hung, 10 * Rig::kTick);
    EXPECT_EQ(array.read_block(0, 3), 0);
    if (writes_first) {
      array.write_block(0, 3);
      array.restart();
    }
    EXPECT_EQ(array.read_all(), 0);
    array.wait(10 * Rig::kTick);
  }
}

TEST(SumTable, CostsAnFsyncNoRequest) {
  const auto count_requests = [](const Shape& shape) {
    FilledArray array(shape);
    array.write_block(0, 0);
    const uint64_t before = array.total(&SimDisk::write_requests);
    array.write_block(1, 0);
    return array.total(&SimDisk::write_requests) - before;
  };
  EXPECT_EQ(count_requests(kTwoCopies), count_requests({.stripes = kTwoCopies.stripes}));
}

TEST(SumTable, StaysWithinItsCache) {
  FilledArray array(kTwoCopies, 1, [](MemoryPlan& plan) { plan.sum_pages = 4; });
  const uint64_t table_bytes = kTwoCopies.stripes * 2 * kBlockBytes;
  EXPECT_EQ(array.read_all(), 0);
  const uint64_t before = array.total(&SimDisk::bytes_read);
  EXPECT_EQ(array.read_all(), 0);
  EXPECT_GT(array.total(&SimDisk::bytes_read) - before, array.contents.size() + table_bytes / 2);
}

TEST(SumTable, TakesRoomFromTheLogWhereTheMembersHaveNoOther) {
  FilledArray array({.log_bytes = 400 * kKiB, .has_room_after_data = false});
  array.world.run(array.rig.array->turn_on_checksums(nullptr));
  array.write(0, array.contents.size() / 2);
  array.wait_for_tasks();
  array.cut_power();
  EXPECT_EQ(label_on(*array.disks[0])->label.sums.place, TablePlace::before_data);
  array.start();
  expect_every_slice_checked(array);

  array.world.run(array.rig.array->turn_off_checksums());
  array.write(0, array.contents.size());
  array.world.run(array.rig.array->turn_on_checksums(nullptr));
  EXPECT_EQ(array.read_all(), 0);
}

TEST(SumTable, IsRefusedWhereItHasNoRoom) {
  FilledArray array({.log_bytes = 2 * kMinLogBytes, .has_room_after_data = false});
  EXPECT_THROW(array.world.run(array.rig.array->turn_on_checksums(nullptr)), Error);
  EXPECT_FALSE(array.status().checksums);
}

class TableElsewhere : public testing::Test {
 protected:
  void SetUp() override {
    array_.world.run(array_.rig.move_table_to_new_disk());
    array_.wait_for_tasks();
  }

  FilledArray array_;
};

TEST_F(TableElsewhere, IsOutOfDateOnceTheArrayHasRunWithoutIt) {
  array_.restart();
  expect_every_slice_checked(array_);
  SimDisk* table = std::exchange(array_.rig.table_disk, nullptr);
  array_.restart();
  EXPECT_NE(array_.status().checksums->problem, "");
  array_.write(0, array_.contents.size());
  array_.rig.table_disk = table;
  array_.restart();
  EXPECT_EQ(array_.read_all(), 0);
  array_.wait_for_tasks();
  expect_every_slice_checked(array_);
}

TEST_F(TableElsewhere, FailsNoRequestWhenItFails) {
  for (const Fault fault : {Fault::vanished, Fault::hung, Fault::full, Fault::unreadable}) {
    array_.restart();
    array_.rig.table_disk->set_fault(fault);
    array_.write_block(0, 0);
    array_.wait(60 * Rig::kTick);
    array_.write_block(0, 1);
    EXPECT_EQ(array_.read_all(), 0);
    EXPECT_EQ(array_.status().checksums->covered_bytes, 0);
    EXPECT_EQ(array_.status().state, ArrayState::healthy);
    array_.stop();
    array_.rig.table_disk->set_fault(Fault::none);
    array_.world.drain();
    array_.start();
    EXPECT_EQ(array_.read_all(), 0);
    array_.wait_for_tasks();
  }
}

TEST_F(TableElsewhere, IsNotBelievedAfterItsFlushHasFailed) {
  for (int turn = 0; turn < 8; ++turn) {
    array_.rig.table_disk->set_fault(Fault::failed_flush);
    array_.write_block(0, 0);
    array_.wait(4 * Rig::kTick);
    array_.cut_power();
    array_.rig.table_disk->set_fault(Fault::none);
    array_.start();
    EXPECT_EQ(array_.read_all(), 0);
    array_.wait_for_tasks();
  }
  EXPECT_TRUE(array_.has_reported(Event::Kind::checksums_lost));
}

TEST_F(TableElsewhere, IsNotBelievedByASnapshotOfTheMembers) {
  const Bytes contents = array_.contents;
  array_.wait(8 * Rig::kTick);
  std::vector<SimDisk*> snapshot;
  for (const SimDisk* disk : array_.disks)
    snapshot.emplace_back(&array_.rig.new_disk())->copy_from(*disk);
  array_.write(0, array_.contents.size());
  array_.stop();
  array_.rig.disks = snapshot;
  array_.contents = contents;
  array_.start(true);
  EXPECT_EQ(array_.read_all(), 0);
}

// The array gets further than the copy ever does, so only the marks tell them apart.
TEST_F(TableElsewhere, IsNotBelievedOnceACopyOfTheArrayHasUsedIt) {
  array_.stop();
  const Bytes contents = array_.contents;
  std::vector<SimDisk*> copies;
  for (const SimDisk* disk : array_.disks) {
    copies.emplace_back(&array_.rig.new_disk())->copy_from(*disk);
  }
  array_.start();
  for (int commit = 0; commit < 100; ++commit) {
    array_.world.run(array_.rig.array->clear(std::nullopt));
  }
  array_.cut_power();

  array_.rig.disks = copies;
  array_.move_to_another_host();
  array_.start();
  array_.write(0, array_.contents.size());
  array_.stop();

  array_.rig.disks = array_.disks;
  array_.contents = contents;
  array_.move_to_another_host();
  array_.start();
  EXPECT_EQ(array_.read_all(), 0);
}

}  // namespace
}  // namespace gfraid::sim
