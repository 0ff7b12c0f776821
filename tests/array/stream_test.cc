// What streams cost the members.
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

TEST(Stream, GivesEachMemberOneRecordAndOneWriteForAWindow) {
  FilledArray array({.chunk_bytes = kBlockBytes, .stripes = 64, .log_bytes = kMiB});
  array.write_block(0, 0);
  const uint64_t before = array.disks[0]->write_requests;
  array.write(0, array.contents.size());
  EXPECT_EQ(array.disks[0]->write_requests - before, 3U);  // With the seal.
  array.cut_power();
  array.unplug(1);
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Stream, ThatSkipsTheLogMarksItsRegionsAhead) {
  FilledArray array({.stripes_per_region = 1});
  array.rig.options.consistency = Consistency::fast;
  array.restart();
  const uint64_t stripe_bytes = array.rig.geometry.stripe_bytes();
  const auto write_stripes = [&](uint64_t first, uint64_t end) {
    for (; first < end; ++first) array.write(first * stripe_bytes, stripe_bytes);
  };
  write_stripes(0, 2);
  EXPECT_EQ(array.blocks_written({kLabelOffsets[0], kLogOffset}, [&] { write_stripes(2, 5); }), 0);
}

TEST(DegradedStream, DecodesEachStripeOnceThoughItsRequestsAreSmaller) {
  FilledArray array;
  array.stop();
  array.unplug(0);
  array.unplug(1);
  array.start();
  const uint64_t chunk_bytes = array.rig.geometry.chunk_bytes;
  const uint64_t before = array.rig.codec.status().cpu_bytes;
  for (uint64_t at = 0; at < array.contents.size(); at += chunk_bytes) {
    ASSERT_EQ(array.read(at, chunk_bytes), 0);
  }
  const uint64_t coded_bytes = array.rig.codec.status().cpu_bytes - before;
  EXPECT_GT(coded_bytes, array.contents.size() / 2);
  EXPECT_LE(coded_bytes, array.contents.size());
}

TEST(DegradedStream, SeesAWriteToWhatItHasDecodedAhead) {
  for (uint64_t slice = 0; slice < 4; ++slice) {
    FilledArray array({}, 1, [](MemoryPlan& plan) { plan.stripes_per_run = 1; });
    array.restart_without(array.slot_of(slice, 0));
    array.restart_without(array.slot_of(slice, 1));
    const uint64_t chunk_bytes = array.rig.geometry.chunk_bytes;
    ASSERT_EQ(array.read(array.rig.geometry.volume_offset(slice, 0), chunk_bytes), 0);
    array.write_block(slice, 1);
    EXPECT_EQ(array.read_block(slice, 1), 0) << slice;
  }
}

}  // namespace
}  // namespace gfraid::sim
