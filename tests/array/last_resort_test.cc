// A stale member serves what it has not missed, and nothing else.

#include "assembly/last_resort.h"

#include <gtest/gtest.h>

#include <numeric>

#include "assembly/assemble.h"
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

class LucklessArray : public FilledArray {
 public:
  using FilledArray::FilledArray;

  void fail_by_mistake(int slot) { world.run(rig.array->fail(member(slot).uuid, false)); }

  // Returns false if there is no last resort.
  Task<bool> fall_back() {
    std::vector<DeviceMetadata> devices = co_await Rig::examine(rig.disks);
    Assembly assembly = assemble(std::exchange(devices, {}), std::nullopt, true, rig.host);
    fall_back_on_stale_members(assembly);
    if (assembly.usable_slots() < rig.geometry.data_members) co_return false;
    co_await rig.start(std::move(assembly));
    co_return true;
  }

  void fall_back_until_a_cut(uint64_t steps) {
    world.run(try_to_fall_back(), steps, [this] { rig.crash(true); });
    if (rig.array) cut_power();
    world.drain();
  }

  // Every block is right or an error, and an error just if it is listed as lost, which only blocks
  // in `written` may be. Returns how many are.
  int check_every_block(const RangeSet& written) {
    // Once while the resync runs, and again after it.
    for (uint64_t at = 0; at < contents.size(); at += kBlockBytes) read(at, kBlockBytes);
    wait_for_tasks();
    RangeSet lost;
    for (const Range range : status().lost_bytes) lost.insert(range);
    for (uint64_t at = 0; at < contents.size(); at += kBlockBytes) {
      const Range block{at, at + kBlockBytes};
      EXPECT_EQ(read(at, kBlockBytes) != 0, lost.intersects(block)) << at;
      EXPECT_TRUE(!lost.intersects(block) || written.intersects(block)) << at;
    }
    return static_cast<int>(lost.size() / kBlockBytes);
  }

  void nurse(const RangeSet& written) {
    while (status().state != ArrayState::healthy) {
      add_spare();
      wait_for_tasks();
    }
    check_every_block(written);
    for (const Range range : written.ranges()) write(range.begin, range.size());
    scrub();
    EXPECT_EQ(status().can_lose, rig.geometry.parity_members);
    EXPECT_EQ(status().damage.rows, 0);
    EXPECT_EQ(read_all(), 0);
  }

  // Returns the bytes of its region.
  Range write_one_block(uint64_t offset) {
    write(offset, kBlockBytes);
    const uint64_t region_bytes = 2 * rig.geometry.stripe_bytes();
    return {round_down(offset, region_bytes), round_up(offset + 1, region_bytes)};
  }

 private:
  Task<> try_to_fall_back() {
    try {
      co_await fall_back();
    } catch (const Error& error) {
      log::debug("cut off: {}", error.what());
    }
  }
};

TEST(LastResort, AnIdleArrayLosesNothing) {
  LucklessArray array({.table_copies = 2});
  array.fail_by_mistake(0);
  array.stop();
  array.unplug(1);
  array.unplug(2);
  EXPECT_THROW(array.start(), Error);
  ASSERT_TRUE(array.world.run(array.fall_back()));
  EXPECT_EQ(array.check_every_block({}), 0);
  array.nurse({});
}

TEST(LastResort, WritesJustBeforeTheMistakeCostNothing) {
  LucklessArray array({.table_copies = 2});
  array.write(0, array.contents.size());
  array.fail_by_mistake(0);
  array.cut_power();
  array.unplug(1);
  array.unplug(2);
  ASSERT_TRUE(array.world.run(array.fall_back()));
  EXPECT_EQ(array.check_every_block({}), 0);
}

// No member that is left has logged this write.
TEST(LastResort, AWriteThatOnlyTheDeadHaveSeenIsLostAndNotUndone) {
  LucklessArray array;
  const int k = array.rig.geometry.data_members;
  array.fail_by_mistake(array.slot_of(9, k));
  RangeSet written;
  written.insert(array.write_one_block(0));
  written.insert(array.write_one_block(array.rig.geometry.volume_offset(9, 1)));
  array.cut_power();
  array.unplug(array.slot_of(9, 1));
  array.unplug(array.slot_of(9, k + 1));
  ASSERT_TRUE(array.world.run(array.fall_back()));
  EXPECT_EQ(array.read_block(9, 1), EIO);
  EXPECT_EQ(array.read_block(9, 0), 0);
  EXPECT_GT(array.check_every_block(written), 0);
  array.nurse(written);
}

TEST(LastResort, AHalfRebuiltMemberServesItsHalf) {
  LucklessArray array({.parity_members = 1});
  array.fail_by_mistake(0);
  array.unplug(0);
  array.rig.array->limit_tasks(400 * kKiB);
  array.add_spare();
  while (array.member(0).synced_slices < 8) array.wait(Rig::kTick);
  array.cut_power();
  array.unplug(1);
  ASSERT_TRUE(array.world.run(array.fall_back()));
  RangeSet second_half;
  second_half.insert({array.contents.size() / 2, array.contents.size()});
  EXPECT_GT(array.check_every_block(second_half), 0);
}

TEST(LastResort, NoStaleByteIsServedWhateverIsCutWhen) {
  const char* wanted = std::getenv("GFRAID_NIGHTS");
  for (uint64_t seed = 1; seed <= (wanted != nullptr ? std::stoull(wanted) : 150) && !HasFailure();
       ++seed) {
    SCOPED_TRACE(seed);
    const int m = 1 + static_cast<int>(seed % 3);
    LucklessArray array({.parity_members = m,
                         .chunk_bytes = 8 * kKiB,
                         .zeroes_cheaply = seed % 5 != 0,
                         .table_copies = seed % 2 == 0 ? 2 : 0},
                        seed);
    Dice& dice = array.world.dice;
    std::vector<int> slots(4 + m);
    std::iota(slots.begin(), slots.end(), 0);
    for (size_t i = 0; i < slots.size(); ++i) std::swap(slots[i], slots[dice.below(i + 1)]);

    RangeSet written;
    const auto write_some = [&] {
      for (int count = dice.between(0, 2); count > 0; --count) {
        written.insert(
            array.write_one_block(round_down(dice.below(array.contents.size()), kBlockBytes)));
      }
    };
    write_some();
    const int stale = dice.between(1, m);
    for (int i = 0; i < stale; ++i) {
      dice.one_in(2) ? array.fail_by_mistake(slots[i])
                     : array.disks[slots[i]]->set_fault(Fault::vanished);
      write_some();
      array.wait(dice.between(2, 8) * Rig::kTick);
    }
    write_some();
    dice.one_in(2) ? array.cut_power() : array.stop();
    for (int i = 0; i < stale; ++i) array.disks[slots[i]]->set_fault(Fault::none);
    const int dead = dice.between(m - stale + 1, m);
    for (int i = 0; i < dead; ++i) array.unplug(slots[stale + i]);

    for (int cuts = dice.between(0, 3); cuts > 0; --cuts)
      array.fall_back_until_a_cut(1 + dice.below(150));
    ASSERT_TRUE(array.world.run(array.fall_back()));
    array.check_every_block(written);
    array.nurse(written);
  }
}

}  // namespace
}  // namespace gfraid::sim
