// Growth, and changes of layout, in set cases. The simulator's --reshapes has the random ones.

#include <gtest/gtest.h>

#include "sim/filled_array.h"
#include "sim/md_stand_in.h"

namespace gfraid::sim {
namespace {

constexpr Shape kShapeToGrow{.data_members = 3,
                             .parity_members = 2,
                             .stripes = 48,
                             .log_bytes = 2 * kMinLogBytes,
                             .table_copies = 2};

class GrowingArray : public FilledArray {
 public:
  explicit GrowingArray(const Shape& shape = kShapeToGrow, uint64_t seed = 1)
      : FilledArray(shape, seed) {}

  void begin_growth(int newcomers) {
    std::vector<DeviceMetadata> devices;
    while (newcomers-- > 0) {
      devices.push_back(plug_new_disk());
      disks.push_back(rig.disks.back());
    }
    world.run(rig.array->reshape(std::move(devices), std::nullopt));
  }

  uint64_t frontier() const { return label_on(*disks[0])->label.placement().frontier(); }

  // Leaves the growth paused, with some of the data on each side of the frontier.
  void grow_halfway(int newcomers) {
    rig.array->limit_tasks(2 * kMiB);
    begin_growth(newcomers);
    while (frontier() < 12) wait(Rig::kTick / 8);
    rig.array->pause_tasks(true);
    wait(4 * Rig::kTick);
    ASSERT_EQ(status().task->kind, TaskStatus::Kind::grow);
    ASSERT_LT(status().task->done_bytes, status().task->total_bytes);
  }

  void finish() {
    rig.array->pause_tasks(false);
    rig.array->limit_tasks(0);
    wait_for_tasks();
    ASSERT_FALSE(status().is_reshaping);
    contents.resize(status().size_bytes);
  }

  void expect_sound() {
    EXPECT_EQ(read_all(), 0);
    scrub(RepairMode::check);
    EXPECT_EQ(status().scrub.damaged_blocks + status().scrub.undecided_rows, 0);
    EXPECT_EQ(status().checksums->covered_bytes, status().used_bytes);
  }

  Errno read_all() {
    const size_t step = rig.plan.max_payload_bytes;
    Errno error = 0;
    for (size_t at = 0; at < contents.size() && error == 0; at += step) {
      error = read(at, std::min(step, contents.size() - at));
    }
    return error;
  }
};

TEST(Reshape, TheSizeChangesOnlyAtTheEndAndTheNewSpaceIsZeros) {
  GrowingArray array;
  const uint64_t before = array.status().size_bytes;
  array.grow_halfway(2);
  EXPECT_EQ(array.rig.array->volume().info().size_bytes, before);
  EXPECT_EQ(array.status().can_lose, 2);
  array.finish();
  EXPECT_EQ(array.rig.array->volume().info().size_bytes, before / 3 * 5);
  EXPECT_TRUE(array.has_reported(Event::Kind::grow_done));
  array.expect_sound();
}

TEST(Reshape, AnyTwoMembersMayGoInTheMiddle) {
  for (int first = 0; first < 7; ++first) {
    GrowingArray array;
    array.grow_halfway(2);
    array.cut_power();
    array.unplug(first);
    array.unplug((first + 3) % 7);
    array.start();
    EXPECT_EQ(array.read_all(), 0);
    array.finish();
    EXPECT_EQ(array.read_all(), 0);
  }
}

TEST(Reshape, NoCommitIsRedoneOverDataThatHasMovedIntoItsPlace) {
  for (uint64_t slices = 2; slices < 16; slices += 2) {
    GrowingArray array;
    array.grow_halfway(2);
    const uint64_t frontier = array.frontier();
    const uint64_t first_unmoved = frontier * 5 / 3 + 1;
    for (uint64_t slice = first_unmoved; slice < first_unmoved + 4; ++slice)
      array.write_block(slice, 0);
    array.rig.array->limit_tasks(0);
    array.rig.array->pause_tasks(false);
    while (array.status().is_reshaping && array.frontier() < frontier + slices)
      array.wait(Rig::kTick / 500);
    array.cut_power();
    array.start();
    EXPECT_EQ(array.read_all(), 0);
  }
}

Task<> try_to_grow(Array& array, DeviceMetadata newcomer, bool& has_begun) {
  std::vector<DeviceMetadata> devices;
  devices.push_back(std::move(newcomer));
  try {
    co_await array.reshape(std::move(devices), std::nullopt);
    has_begun = true;
  } catch (const Error& error) {
    log::debug("cut off: {}", error.what());
  }
}

TEST(Reshape, MdIsLockedOutBeforeAnyLabelHasTheNewShape) {
  bool has_begun = false;
  for (uint64_t steps = 1; !has_begun; steps += 8) {
    GrowingArray array({.data_members = 3, .parity_members = 2, .stripes = 4});
    array.world.run(try_to_grow(*array.rig.array, array.plug_new_disk(), has_begun), steps,
                    [&] { array.rig.crash(true); });
    if (array.rig.array) array.cut_power();
    array.world.drain();
    const auto has_new_shape = [](SimDisk* disk) {
      return label_on(*disk)->label.reshape.has_value();
    };
    if (std::ranges::none_of(array.disks, has_new_shape)) continue;
    for (SimDisk* disk : array.disks) {
      const DeviceMetadata device = array.world.run(Rig::examine(*disk));
      EXPECT_NE(device.md->features() & MdSuperblock::kLocked, 0U) << steps;
    }
  }
}

TEST(Reshape, MovesOnlyUsedSpace) {
  GrowingArray array;
  const uint64_t kept = 4 * array.rig.geometry.stripe_bytes();
  const uint64_t freed = array.contents.size() - kept;
  ASSERT_EQ(array.world.run(array.rig.array->volume().discard(kept, freed, true)), 0);
  std::fill_n(&array.contents[kept], freed, std::byte{0});
  const uint64_t before = array.total(&SimDisk::bytes_read);
  array.begin_growth(1);
  while (array.status().is_reshaping) array.wait(Rig::kTick / 8);
  EXPECT_LT(array.total(&SimDisk::bytes_read) - before, freed / 4);
  array.finish();
  array.expect_sound();
}

TEST(Reshape, ABlockThatFailsItsSumIsMovedAsItShouldBe) {
  GrowingArray array;
  array.spoil(30, 1);
  const int slot = array.slot_of(30, 1);
  array.begin_growth(1);
  array.finish();
  EXPECT_EQ(array.member(slot).errors.corrupt_blocks, 1);
  array.expect_sound();
}

TEST(Reshape, RowsThatCannotBeMendedHoldItUpUntilTheyAreRewritten) {
  GrowingArray array;
  for (int position = 0; position < 3; ++position) array.spoil(30, position);
  array.begin_growth(1);
  while (array.status().notes.empty() && array.status().is_reshaping) array.wait(Rig::kTick);
  ASSERT_TRUE(array.status().is_reshaping);
  EXPECT_NE(array.status().notes.back().find("held up by damaged rows"), std::string::npos);
  EXPECT_EQ(array.read_block(30, 0), EIO);

  const uint64_t stripe_bytes = array.rig.geometry.stripe_bytes();
  array.write(30 * stripe_bytes, stripe_bytes);
  array.finish();
  array.expect_sound();
}

TEST(Reshape, MdIsKeptOutUntilTheZerosThatClientsWroteAreInTheirNewPlaces) {
  GrowingArray array;
  const uint64_t bytes = 8 * array.rig.geometry.stripe_bytes();
  ASSERT_EQ(array.world.run(array.rig.array->volume().write_zeroes(bytes, bytes, true, true)), 0);
  array.grow_halfway(1);
  EXPECT_FALSE(MdStandIn(array.rig).would_start());

  array.rig.array->pause_tasks(false);
  while (array.status().is_reshaping) array.wait(Rig::kTick / 64);
  array.rig.array->pause_tasks(true);
  array.stop();
  EXPECT_FALSE(MdStandIn(array.rig).would_start());

  array.start();
  array.wait_for_tasks();
  array.stop();
  EXPECT_TRUE(MdStandIn(array.rig).is_whole());
  EXPECT_EQ(MdStandIn(array.rig).geometry().data_members, 4);
}

// The old quorum of 3 is then too few to drop a member for.
TEST(Reshape, AStallIsJudgedByTheNewNumberOfDataMembers) {
  GrowingArray array;
  array.begin_growth(3);
  array.finish();
  const Duration deadline = array.rig.options.timing.io_deadline;
  for (int slot = 0; slot < 4; ++slot) array.disks[slot]->set_fault(Fault::hung, 2 * deadline);
  array.write(0, array.status().geometry.stripe_bytes());
  array.wait(deadline);
  EXPECT_EQ(array.status().state, ArrayState::healthy);
}

TEST(Reshape, ANewcomerThatFailsAtOnceLeavesTheArrayAsItWas) {
  GrowingArray array;
  std::vector<DeviceMetadata> devices;
  devices.push_back(array.plug_new_disk());
  array.rig.disks.back()->set_fault(Fault::full);
  EXPECT_THROW(array.world.run(array.rig.array->reshape(std::move(devices), std::nullopt)), Error);
  EXPECT_FALSE(array.status().is_reshaping);
  EXPECT_EQ(array.status().can_lose, 2);
  array.expect_sound();
}

}  // namespace
}  // namespace gfraid::sim
