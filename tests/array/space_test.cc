// Unused space: what it costs to read, to write and to free.

#include "sim/blank_array.h"

namespace gfraid::sim {
namespace {

using ExtentKind = Extent::Kind;

constexpr Shape kPlainDisks{.zeroes_cheaply = false, .stripes_per_unit = 2};
constexpr Shape kUnmapDisks{.zeroes_cheaply = false, .discards = true, .stripes_per_unit = 2};
constexpr Shape kCheapDisks{.stripes_per_unit = 2};
constexpr std::array kEveryKindOfDisk = {kPlainDisks, kUnmapDisks, kCheapDisks};

TEST(Unused, ANewArrayIsRedundantAndReadsZerosWithNoMemberIo) {
  for (const Shape& shape : kEveryKindOfDisk) {
    BlankArray array(shape);
    EXPECT_EQ(array.status().can_lose, 2);
    EXPECT_EQ(array.status().used_bytes, 0U);
    const uint64_t before = array.total(&SimDisk::bytes_read);
    EXPECT_EQ(array.read_all(), 0);
    EXPECT_EQ(array.total(&SimDisk::bytes_read), before);
  }
}

TEST(Unused, TheFirstSmallWriteReadsNothingAndShowsNoStaleByte) {
  for (const Shape& shape : kEveryKindOfDisk) {
    BlankArray array(shape);
    const uint64_t before = array.total(&SimDisk::bytes_read);
    array.write(3 * array.unit + kSectorBytes, kSectorBytes);
    EXPECT_EQ(array.total(&SimDisk::bytes_read), before);
    EXPECT_EQ(array.status().used_bytes, array.unit);
    array.cut_power_and_lose_two();
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(Unused, AStreamIsWrittenOnceIntoNewAndIntoDiscardedSpace) {
  for (const Shape& shape : kEveryKindOfDisk) {
    BlankArray array(shape);
    const Range log{kLogOffset, array.rig.map_bytes.begin};
    const auto stream = [&array] { array.write(0, array.contents.size()); };
    EXPECT_EQ(array.blocks_written(log, stream), 6);  // One header on each member.
    EXPECT_GT(array.blocks_written(log, stream), array.contents.size() / kBlockBytes);
    array.discard(0, array.contents.size());
    EXPECT_EQ(array.status().used_bytes, 0U);
    EXPECT_EQ(array.blocks_written(log, stream), 6);
    array.cut_power_and_lose_two();
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(Unused, AStreamLogsOnlyTheUsedUnitsThatItCrosses) {
  BlankArray array(kCheapDisks);
  array.write(array.unit, kBlockBytes);
  const int logged = array.blocks_written({kLogOffset, array.rig.map_bytes.begin},
                                          [&] { array.write(0, array.contents.size()); });
  EXPECT_LT(logged, 2 * array.unit / kBlockBytes);
}

// The claim's record may have reached the log, and the next start would then find the unit used.
TEST(Unused, AFillThatWaitedForAClaimWritesNothingOnceThatHasHaltedTheArray) {
  BlankArray array(kCheapDisks);
  array.write(0, array.unit, false);
  array.wait(Rig::kTick / 2);
  const auto refill_during_a_claim = [](BlankArray& blank) -> Task<> {
    for (SimDisk* disk : blank.disks) disk->set_fault(Fault::hung, Rig::kTick);
    TaskGroup flushing;
    flushing.spawn(ignoring_result(blank.volume().flush()));
    co_await sleep_for(Rig::kTick / 4);
    const Bytes bytes = blank.rig.random_bytes(blank.unit);
    co_await blank.rig.write(0, bytes);
    for (int slot = 0; slot < 3; ++slot) blank.disks[slot]->set_fault(Fault::vanished);
    co_await flushing.join();
    co_await sleep_for(Rig::kTick);
  };
  EXPECT_EQ(array.blocks_written({array.rig.data_offset, ~uint64_t{0}},
                                 [&] { array.world.run(refill_during_a_claim(array)); }),
            0);
  EXPECT_EQ(array.status().state, ArrayState::failed);
}

TEST(Unused, AFillThatWasNotFlushedIsForgottenAndClearedAway) {
  BlankArray array(kCheapDisks);
  array.write(0, array.unit, false);
  array.wait(Rig::kTick / 2);
  for (SimDisk* disk : array.disks) disk->flush_cache();
  EXPECT_EQ(array.status().used_bytes, array.unit);
  EXPECT_FALSE(array.members_hold_zeros({0, array.unit}));
  array.cut_power();
  std::ranges::fill(array.contents, std::byte{0});
  array.start();
  EXPECT_EQ(array.read_all(), 0);
  array.wait_for_tasks();
  EXPECT_TRUE(array.members_hold_zeros({0, array.contents.size()}));
}

TEST(Unused, AFillBecomesDurableWithoutAFlushOnceTheArrayIsIdle) {
  BlankArray array(kPlainDisks);
  array.write(0, 3 * array.rig.geometry.stripe_bytes(), false);
  array.wait(10 * Rig::kTick);
  array.cut_power_and_lose_two();
  EXPECT_EQ(array.read_all(), 0);
}

// Nothing durable may call the unit used until the small write, which waits for a disk, is logged.
TEST(Unused, FastWritesAreLoggedBesideAClaimThatIsNotSaved) {
  BlankArray array(kCheapDisks);
  array.rig.options.consistency = Consistency::fast;
  array.restart();
  const uint64_t stripe = array.rig.geometry.stripe_bytes();
  array.write(0, kBlockBytes);
  const int logged = array.blocks_written({kLogOffset, array.rig.map_bytes.begin},
                                          [&] { array.write(stripe, stripe); });
  EXPECT_GT(logged, stripe / kBlockBytes);
}

TEST(Discard, FreesWholeUnitsOnEveryKindOfDisk) {
  for (const Shape& shape : kEveryKindOfDisk) {
    BlankArray array(shape);
    array.write(0, array.contents.size());
    const uint64_t before = array.disks[0]->bytes_discarded;
    EXPECT_EQ(array.world.run(array.volume().discard(array.unit - kBlockBytes,
                                                     2 * (array.unit + kBlockBytes), false)),
              0);
    std::fill_n(&array.contents[array.unit], 2 * array.unit, std::byte{0});
    EXPECT_EQ(array.disks[0]->bytes_discarded - before, shape.discards ? 2 * array.unit / 4 : 0);
    array.cut_power_and_lose_two();
    EXPECT_EQ(array.status().used_bytes, array.contents.size() - 2 * array.unit);
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(Discard, LeavesNothingToInitializeWhereTheMembersKeepTheirBytes) {
  BlankArray array(kPlainDisks);
  array.write(0, array.contents.size());
  array.discard(0, array.contents.size());
  EXPECT_TRUE(array.status().is_initialized);
  array.stop();
  EXPECT_TRUE(MdStandIn(array.rig).is_clean());
}

TEST(Discard, ShowsNoGarbageToAReadThatItOvertakes) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    BlankArray array(kUnmapDisks, seed);
    array.write(0, array.unit);
    const Bytes old(array.contents.begin(), array.contents.begin() + kBlockBytes);
    Bytes found(kBlockBytes);
    array.world.run([](BlankArray& own, Bytes& bytes) -> Task<> {
      TaskGroup reads;
      own.disk_of(0, 0).latency = Rig::kTick / 2;
      reads.spawn(ignoring_result(own.rig.read(0, bytes)));
      co_await sleep_for(std::chrono::microseconds(1));
      own.disk_of(0, 0).latency = std::chrono::microseconds(200);
      co_await own.volume().discard(0, own.unit, false);
      co_await reads.join();
    }(array, found));
    EXPECT_TRUE(found == old || is_zero(found)) << seed;
  }
}

TEST(WriteZeroes, IsSkippedOnlyWhereTheMembersHoldZeros) {
  BlankArray array(kPlainDisks);
  const auto write_zeroes = [&array](uint64_t offset) {
    const uint64_t before = array.total(&SimDisk::bytes_written);
    EXPECT_EQ(array.world.run(array.volume().write_zeroes(offset, array.unit, true, true)), 0);
    EXPECT_TRUE(array.members_hold_zeros({offset, offset + array.unit}));
    return array.total(&SimDisk::bytes_written) - before;
  };
  EXPECT_GT(write_zeroes(5 * array.unit), array.unit);
  array.initialize();
  array.restart();
  EXPECT_EQ(write_zeroes(6 * array.unit), 0U);
}

TEST(Extents, ShowCachedWritesAsDataAndOnlySureZerosAsZeros) {
  BlankArray array(kPlainDisks);
  const uint64_t unit = array.unit;
  const auto extents = [&array](size_t most) {
    return array.world.run(array.volume().extents(0, array.contents.size(), most));
  };
  EXPECT_EQ(extents(8), (std::vector<Extent>{{8 * unit, ExtentKind::hole}}));
  array.initialize();
  array.write(0, 2 * unit);
  array.discard(unit, unit);
  array.write(3 * unit, kBlockBytes, false);
  EXPECT_EQ(extents(8), (std::vector<Extent>{{unit, ExtentKind::data},
                                             {unit, ExtentKind::hole},
                                             {unit, ExtentKind::zeros},
                                             {unit / 2, ExtentKind::data},
                                             {9 * unit / 2, ExtentKind::zeros}}));
  EXPECT_EQ(extents(1), (std::vector<Extent>{{unit, ExtentKind::data}}));
}

TEST(Unused, AScrubReadsOnlyWhatIsUsed) {
  BlankArray array(kCheapDisks);
  array.write(array.unit, array.unit);
  const uint64_t before = array.total(&SimDisk::bytes_read);
  array.scrub();
  EXPECT_EQ(array.total(&SimDisk::bytes_read) - before, array.unit / 4 * 6);
  EXPECT_TRUE(array.has_reported(Event::Kind::scrub_done));
}

}  // namespace
}  // namespace gfraid::sim
