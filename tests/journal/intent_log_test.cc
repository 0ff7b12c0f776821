// flush = "log".
#include "sim/filled_array.h"
#include "sim/md_stand_in.h"

namespace gfraid::sim {
namespace {

constexpr uint64_t kLogBytes = kMiB;
constexpr uint64_t kIntentsAt = kLogOffset + kLogBytes / 4 * 3;

// Its first write has opened the intent log.
struct LoggingArray : FilledArray {
  explicit LoggingArray(int parity_members = 2)
      : FilledArray({.parity_members = parity_members, .log_bytes = kLogBytes}) {
    rig.options.flush = FlushMode::log;
    restart();
    write_block(15, 0);
  }

  bool md_refuses() { return !MdStandIn(rig).is_whole(); }
};

TEST(IntentLog, AnswersAFlushAfterOneWriteToEachCopyAndNoRead) {
  LoggingArray array;
  const uint64_t reads = array.total(&SimDisk::bytes_read);
  const uint64_t writes = array.total(&SimDisk::write_requests);
  array.write(0, kBlockBytes, false);
  array.write(5 * array.rig.geometry.stripe_bytes(), kSectorBytes, false);
  array.flush();
  array.flush();
  EXPECT_EQ(array.total(&SimDisk::bytes_read), reads);
  EXPECT_EQ(array.total(&SimDisk::write_requests), writes + 3);
}

TEST(IntentLog, SurvivesACutWithAnyTwoMembersLost) {
  for (int first = 0; first < 6; ++first) {
    for (int second = first + 1; second < 6; ++second) {
      LoggingArray array;
      for (uint64_t slice = 0; slice < 4; ++slice) array.write_block(slice, 1);
      array.cut_power();
      array.unplug(first);
      array.unplug(second);
      array.start();
      EXPECT_EQ(array.read_all(), 0) << first << ' ' << second;
    }
  }
}

TEST(IntentLog, IsReplayedInMemoryByAReadOnlyStart) {
  LoggingArray array;
  array.write(kSectorBytes, 3 * uint64_t{kBlockBytes});
  array.write(kBlockBytes, kSectorBytes);
  array.cut_power();
  array.unplug(0);
  array.rig.options.read_only = true;
  const uint64_t writes = array.total(&SimDisk::write_requests);
  array.start();
  EXPECT_EQ(array.read_all(), 0);
  array.stop();
  EXPECT_EQ(array.total(&SimDisk::write_requests), writes);
}

TEST(IntentLog, IsReplayedThoughTheSettingHasChanged) {
  LoggingArray array;
  array.cut_power();
  array.rig.options.flush = FlushMode::in_place;
  array.start();
  EXPECT_FALSE(array.md_refuses());
  EXPECT_EQ(array.read_all(), 0);
}

TEST(IntentLog, IsNeverReplayedOverANewerWriteOrDiscard) {
  for (const bool discards : {false, true}) {
    LoggingArray array;
    const uint64_t stripe_bytes = array.rig.geometry.stripe_bytes();
    array.write_block(0, 0);
    if (discards) {
      EXPECT_EQ(array.world.run(array.rig.array->volume().discard(0, stripe_bytes, true)), 0);
      std::fill_n(array.contents.begin(), stripe_bytes, std::byte{0});
    } else {
      array.write(0, stripe_bytes);
    }
    array.cut_power();
    array.start();
    EXPECT_EQ(array.read_all(), 0) << discards;
  }
}

TEST(IntentLog, KeepsAStripeThatItHoldsFromSkippingTheLog) {
  LoggingArray array;
  array.rig.options.consistency = Consistency::fast;
  array.restart();
  array.write_block(0, 0);
  array.write(0, array.rig.geometry.stripe_bytes(), false);
  const auto wait = [&] { array.wait(Rig::kTick / 2); };
  EXPECT_GT(array.blocks_written({kLogOffset, kIntentsAt}, wait), 6);
}

TEST(IntentLog, KeepsMdOutUntilTheArrayIsIdleOrStopped) {
  LoggingArray array;
  EXPECT_TRUE(array.md_refuses());
  array.wait(8 * Rig::kTick);
  EXPECT_FALSE(array.md_refuses());

  array.write_block(0, 0);
  EXPECT_TRUE(array.md_refuses());
  array.stop();
  EXPECT_FALSE(array.md_refuses());
}

TEST(IntentLog, LeavesAFlushToTheMembersWhileMdIsLetIn) {
  LoggingArray array;
  array.restart();
  array.write(0, array.rig.geometry.stripe_bytes());
  EXPECT_FALSE(array.md_refuses());
  EXPECT_TRUE(array.disk_of(0, 0).is_settled(array.disk_offset(0)));
}

TEST(IntentLog, DrainsUnderLoad) {
  LoggingArray array;
  array.rig.options.timing = {};  // So that nothing is written back for being idle.
  array.restart();
  array.write_block(9, 0);
  for (uint64_t count = 0; count < 300; ++count) array.write_block(count % 3, 0);
  array.cut_power();
  array.unplug(0);
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(IntentLog, IsDrainedBeforeAMemberBecomesActive) {
  for (const int lost : {1, 2, 3, 4, 5}) {
    LoggingArray array;
    array.restart_without(0);
    array.rig.array->pause_tasks(true);
    array.disks[0] = &array.add_spare();
    array.write_block(0, 0);
    array.rig.array->pause_tasks(false);
    while (array.status().state != ArrayState::healthy) array.wait(Rig::kTick / 100);
    array.cut_power();
    array.unplug(lost);
    array.unplug(lost % 5 + 1);
    array.start();
    EXPECT_EQ(array.read_all(), 0) << lost;
  }
}

TEST(IntentLog, AsksForForceIfNoCopyOfARecordCanBeRead) {
  for (const bool is_unreadable : {true, false}) {
    LoggingArray array(1);
    for (int count = 0; count < 5; ++count) array.write_block(0, 0);
    array.cut_power();
    for (SimDisk* disk : {array.disks[2], array.disks[3]}) {
      if (is_unreadable) disk->make_unreadable(kIntentsAt);
      if (!is_unreadable) disk->corrupt(kIntentsAt);
    }
    ASSERT_THROW(array.start(), Error) << is_unreadable;
    array.start(true);
    EXPECT_EQ(array.read_block(15, 0), 0);
  }
}

TEST(IntentLog, IsReadFromMembersThatComeBackAfterARefusal) {
  LoggingArray array;
  array.write_block(0, 0);
  array.cut_power();
  array.unplug(0);
  array.unplug(1);
  array.disks[2]->make_unreadable(kIntentsAt);
  ASSERT_THROW(array.start(), Error);
  array.plug(*array.disks[0]);
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(IntentLog, AWriteThatCannotBeReplayedYieldsToForce) {
  LoggingArray array(1);
  array.cut_power();
  // The members can read their logs, and nothing else.
  for (SimDisk* disk : array.disks) {
    for (uint64_t at = array.disk_offset(0); at < disk->info().size_bytes; at += kBlockBytes) {
      disk->make_unreadable(at);
    }
  }
  array.rig.options.timing.io_deadline = std::chrono::minutes(1);
  ASSERT_THROW(array.start(), Error);
  array.start(true);
  EXPECT_NE(array.status().state, ArrayState::failed);
}

TEST(IntentLog, IsTheDefaultOnlyWhereMdCannotReadTheArray) {
  for (const Layout layout : {Layout::md, Layout::rotating}) {
    FilledArray array({.parity_members = 3, .layout = layout});
    EXPECT_EQ(array.status().flush, layout == Layout::md ? FlushMode::in_place : FlushMode::log);
  }
}

TEST(IntentLog, IsRefusedWhereItHasNoRoom) {
  FilledArray array({.log_bytes = kMinLogBytes});
  array.stop();
  array.rig.options.flush = FlushMode::log;
  EXPECT_THROW(array.start(), Error);
}

}  // namespace
}  // namespace gfraid::sim
