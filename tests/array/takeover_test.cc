// A worker is killed, and its heir must have all that it had answered (P10).

#include "sim/blank_array.h"
#include "stripe/inheritance.h"

namespace gfraid::sim {
namespace {

// Its writes stay in the cache, or unclaimed, until they are flushed.
template <class SomeArray>
void stop_the_ticks(SomeArray& array) {
  array.rig.options.timing.tick = std::chrono::hours(1);
  array.restart();
}

void fill(BlankArray& array, uint64_t unit) {
  array.write(unit * array.unit, array.unit, false);
  array.wait(Rig::kTick);
  ASSERT_FALSE(array.members_hold_zeros({unit * array.unit, (unit + 1) * array.unit}));
}

void take_over(FilledArray& array) {
  array.kill_worker();
  array.start();
}

handover::Layout layout_of(Bytes& file) {
  return {file.data(), reinterpret_cast<handover::Head*>(file.data())->shape};
}

TEST(Takeover, KeepsCachedWritesAndPassesThemOn) {
  FilledArray array;
  stop_the_ticks(array);
  array.write(kSectorBytes, 5 * kBlockBytes, false);
  array.write(kBlockBytes, kSectorBytes, false);
  const Range data{array.rig.data_offset, ~uint64_t{0}};
  for (int turn = 0; turn < 3; ++turn) {
    EXPECT_EQ(array.blocks_written(data, [&] { take_over(array); }), 0);
    EXPECT_EQ(array.read_all(), 0);
  }
  array.flush();
  array.cut_power();
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Takeover, KeepsAFillOverZerosThatAreStillInTheLog) {
  BlankArray array({.table_copies = 2});
  array.write(0, array.unit);
  stop_the_ticks(array);
  array.discard(0, array.unit);
  fill(array, 0);
  take_over(array);
  EXPECT_EQ(array.read_all(), 0);
  array.wait_for_tasks();
  EXPECT_EQ(array.status().checksums->covered_bytes, array.unit);
}

// The heir redoes nothing from the log there, and would bring back what was discarded.
TEST(Handover, ListsAFillOnlyUntilItIsClaimedOrFreed) {
  BlankArray array;
  stop_the_ticks(array);
  fill(array, 0);
  array.flush();
  fill(array, 1);
  fill(array, 2);
  array.discard(array.unit, array.unit);
  array.kill_worker();
  const Inheritance inheritance(*array.rig.inherited, label_on(*array.disks[0])->label);
  EXPECT_EQ(inheritance.unrecorded().filled.ranges(), (std::vector<Range>{{2, 3}}));
}

TEST(Takeover, AMemberThatWasAwayCatchesUpOnAFill) {
  BlankArray array;
  array.restart_without(0);
  stop_the_ticks(array);
  for (uint64_t unit = 0; unit < 16; ++unit) fill(array, unit);
  array.kill_worker();
  array.plug(*array.disks[0]);
  array.start();
  array.wait_for_tasks();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Takeover, DropsAMemberThatHadMissedAFillBeforeThatWasOnRecord) {
  BlankArray array;
  stop_the_ticks(array);
  fill(array, 0);
  array.disk_of(5, 0).set_fault(Fault::silent_cable);
  fill(array, 5);
  array.kill_worker();
  ASSERT_EQ(label_on(array.disk_of(5, 1))->label.active_slots(), 6);
  array.disk_of(5, 0).set_fault(Fault::none);
  array.start();
  EXPECT_EQ(array.member(array.slot_of(5, 0)).failure.cause, FailureCause::write_error);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Takeover, ReplaysNoIntentThatHasBeenOvertaken) {
  FilledArray array;
  array.rig.options.flush = FlushMode::log;
  stop_the_ticks(array);
  array.write_block(0, 0);
  array.write(0, array.rig.geometry.stripe_bytes(), false);
  array.write_block(3, 0);
  array.write(array.rig.geometry.volume_offset(3, 0), array.rig.geometry.stripe_bytes(), false);
  array.wait(Rig::kTick);
  take_over(array);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Takeover, IsRefusedOnceAnAnsweredWriteHasBeenGivenUp) {
  FilledArray array;
  stop_the_ticks(array);
  array.write(0, kBlockBytes, false);
  for (SimDisk* disk : array.disks) disk->set_fault(Fault::vanished);
  ASSERT_EQ(array.world.run(array.rig.array->volume().flush()), EIO);
  array.kill_worker();
  for (SimDisk* disk : array.disks) disk->set_fault(Fault::none);
  EXPECT_THROW(array.start(), WritesLost);
}

// A kill in the middle of the copy would leave those sectors neither old nor new.
TEST(Handover, GivesOnlyTheLastValueOfEachSector) {
  FilledArray array;
  const Label label = label_on(*array.disks[0])->label;
  BufferPool pool(label.geometry.slice_width_bytes(), 2, Handover::bytes_for(1, 1),
                  SharedMemory::With::heir);
  Handover handover(pool.preface(), label.array_uuid, 1, 1);
  const std::array buffers{pool.take(), pool.take()};
  std::array<Handover::Entry, 2> entries;
  const std::array<Range, 2> ranges{{{0, 3 * kBlockBytes}, {kBlockBytes, 2 * kBlockBytes}}};
  for (size_t i = 0; i < 2; ++i) {
    SectorSet sectors;
    sectors.insert(ranges[i]);
    std::fill_n(buffers[i].data(), buffers[i].size(), static_cast<std::byte>(i));
    entries[i].describe(handover.shelf(0), 0, buffers[i], sectors);
  }

  const MappedFile file(pool.file());
  const Inheritance inheritance(file.bytes(), label);
  ASSERT_EQ(inheritance.writes().size(), 3U);
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(inheritance.writes()[i].volume_offset, i * kBlockBytes);
    EXPECT_TRUE(std::ranges::equal(inheritance.writes()[i].bytes,
                                   Bytes(kBlockBytes, static_cast<std::byte>(i % 2))));
  }
}

// Each flipped bit is either refused, or is in a part that says nothing.
TEST(Handover, NoDamageGoesUnnoticed) {
  BlankArray array({}, 1);
  array.rig.plan.cache_buffers = 16;
  stop_the_ticks(array);
  fill(array, 2);
  array.write(kBlockBytes, kBlockBytes, false);
  array.kill_worker();
  const Label label = label_on(*array.disks[0])->label;
  Bytes& file = *array.rig.inherited;
  const Inheritance intact(file, label);
  ASSERT_EQ(intact.writes().size(), 1U);
  ASSERT_EQ(intact.unrecorded().filled.size(), 1U);

  int refusals = 0;
  const size_t bits = 8 * handover::Layout::bytes_for(layout_of(file).shape);
  for (size_t bit = 0; bit < bits; ++bit) {
    const auto flip = static_cast<std::byte>(1 << bit % 8);
    file[bit / 8] ^= flip;
    try {
      const Inheritance found(file, label);
      ASSERT_EQ(found.writes().size(), 1U) << bit;
      ASSERT_EQ(found.writes()[0].volume_offset, kBlockBytes) << bit;
      ASSERT_EQ(found.writes()[0].bytes.data(), intact.writes()[0].bytes.data()) << bit;
      ASSERT_EQ(found.writes()[0].bytes.size(), kBlockBytes) << bit;
      ASSERT_TRUE(found.unrecorded().filled == intact.unrecorded().filled &&
                  found.unrecorded().failures.empty())
          << bit;
    } catch (const WritesLost&) {
      ++refusals;
    }
    file[bit / 8] ^= flip;
  }
  EXPECT_GT(refusals, 0);
  EXPECT_THROW(Inheritance(std::span(file).first(kBlockBytes), label), WritesLost);
  std::ranges::fill(file, std::byte{0});
  EXPECT_THROW(array.start(), WritesLost);
}

}  // namespace
}  // namespace gfraid::sim
