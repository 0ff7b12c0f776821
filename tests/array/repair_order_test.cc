// Redundancy first: whatever raises `can_lose` soonest is done next, and no work is done twice.

#include <gtest/gtest.h>

#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

constexpr uint64_t kStripesToRepair = 200;
constexpr Duration kWholePass = 200 * Rig::kTick;

class SlowlyRepairedArray : public FilledArray {
 public:
  explicit SlowlyRepairedArray(uint64_t seed = 1)
      : FilledArray({.data_members = 3,
                     .parity_members = 3,
                     .chunk_bytes = kBlockBytes,
                     .stripes = kStripesToRepair,
                     .table_copies = 2},
                    seed) {
    rig.options.task_bytes_per_second = kBlockBytes * (std::chrono::seconds(1) / Rig::kTick);
    restart();
  }

  void pull(int slot) {
    disks[slot]->set_fault(Fault::vanished);
    while (status_of(slot).path == disks[slot]->info().path || disks[slot]->is_open())
      wait(Rig::kTick / 4);
    disks[slot]->set_fault(Fault::none);
  }

  void put_back(int slot) { world.run(rig.add(world.run(Rig::examine(*disks[slot])))); }

  // As a share of a whole pass.
  double time_until_it_can_lose(int count) {
    const Duration took = time_of([&] {
      while (status().can_lose < count) wait(Rig::kTick / 2);
    });
    return 1.0 * took / kWholePass;
  }

  void expect_whole() {
    rig.array->limit_tasks(0);
    wait_for_tasks();
    scrub(RepairMode::check);
    EXPECT_EQ(status().can_lose, 3);
    EXPECT_EQ(status().scrub.damaged_blocks + status().scrub.undecided_rows, 0);
    EXPECT_EQ(read_all(), 0);
  }
};

TEST(RepairOrder, ASecondRebuildJoinsTheFirstAndWrapsRoundThroughACut) {
  SlowlyRepairedArray array;
  array.pull(0);
  array.add_spare();
  array.wait(kWholePass * 8 / 10);
  array.pull(1);
  array.add_spare();
  EXPECT_LT(array.time_until_it_can_lose(2), 0.3);

  array.wait(kWholePass * 3 / 10);
  array.cut_power();
  array.unplug(0);
  array.unplug(1);
  array.start();
  EXPECT_GT(array.status().task->done_bytes, array.status().task->total_bytes * 4 / 10);
  array.write(0, array.contents.size() / 2);
  EXPECT_LT(array.time_until_it_can_lose(3), 0.6);
  array.expect_whole();
}

TEST(RepairOrder, ADiskThatIsPutStraightBackCountsAtOnceAndTheRebuildGoesOn) {
  SlowlyRepairedArray array;
  array.pull(0);
  array.add_spare();
  array.wait(kWholePass / 2);
  array.pull(1);
  array.write(0, kBlockBytes);
  array.put_back(1);
  EXPECT_LT(array.time_until_it_can_lose(2), 0.1);
  EXPECT_LT(array.time_until_it_can_lose(3), 0.6);
  array.expect_whole();
}

TEST(RepairOrder, AMemberThatReturnsTakesItsSlotBackFromASpare) {
  SlowlyRepairedArray array;
  const SimDisk& spare = array.add_spare();
  array.pull(2);
  array.wait(kWholePass / 2);
  array.write(0, kBlockBytes);
  array.put_back(2);
  EXPECT_LT(array.time_until_it_can_lose(3), 0.1);
  EXPECT_EQ(array.status_of(2).path, array.disks[2]->info().path);
  EXPECT_EQ(array.status_of(kNoSlot).path, spare.info().path);
  array.expect_whole();
}

TEST(RepairOrder, OneThatWouldBeTooLateIsLeftAsItIs) {
  SlowlyRepairedArray array;
  array.add_spare();
  array.pull(2);
  array.write(0, array.contents.size() / 2);
  array.wait(kWholePass * 8 / 10);
  const uint64_t written = array.disks[2]->bytes_written;
  EXPECT_THROW(array.put_back(2), Error);
  EXPECT_EQ(array.disks[2]->bytes_written, written);
  array.expect_whole();
}

// Times are in whole passes.
struct Repair {
  double begin;
  double work;
};

// When the first, second and further repairs end, if the one with the least left always goes on. No
// order that works on one repair at a time ends any of them sooner.
std::vector<double> best_ends(std::vector<Repair> repairs) {
  constexpr double kStep = 0.001;
  std::vector<double> ends;
  for (int step = 0; !repairs.empty(); ++step) {
    const double now = step * kStep;
    const auto next = std::ranges::min_element(repairs, {}, [now](const Repair& repair) {
      return std::pair(repair.begin > now, repair.work);
    });
    if (next->begin > now) continue;
    next->work -= kStep;
    if (next->work > 0) continue;
    ends.push_back(now);
    repairs.erase(next);
  }
  return ends;
}

// Three members leave, each at some moment; and later each comes back, or a new disk comes for it.
class RandomNight {
 public:
  explicit RandomNight(uint64_t seed) : array_(seed) {}

  // Returns the most by which a rise of `can_lose` came later than it had to.
  double run() {
    Dice& dice = array_.world.dice;
    std::vector<int> turns{0, 0, 1, 1, 2, 2};
    for (size_t i = 0; i < turns.size(); ++i) std::swap(turns[i], turns[dice.below(i + 1)]);
    std::set<int> gone;
    for (const int slot : turns) {
      watch(kWholePass * dice.between(0, 60) / 100);
      if (gone.insert(slot).second) {
        leave(slot, dice.one_in(2) ? dice.below(kStripesToRepair) : 0);
      } else {
        mend(slot, dice.one_in(2));
      }
    }
    while (ends_.size() < 3) watch(Rig::kTick);
    array_.expect_whole();

    const std::vector<double> best = best_ends(repairs_);
    double lateness = -1;
    for (size_t i = 0; i < best.size(); ++i) lateness = std::max(lateness, ends_[i] - best[i]);
    return lateness;
  }

 private:
  double now() const { return 1.0 * (array_.world.now() - began_) / kWholePass; }

  void watch(Duration time) {
    for (const Instant end = array_.world.now() + time; array_.world.now() < end;) {
      array_.wait(Rig::kTick / 2);
      while (array_.status().can_lose > 3 - losses_ + std::ssize(ends_)) ends_.push_back(now());
    }
  }

  // Regions stay marked for as long as any member is away.
  void leave(int slot, uint64_t stripes_written) {
    if (losses_++ == std::ssize(ends_)) {
      array_.wait(10 * Rig::kTick);
      stripes_written_ = 0;
    }
    array_.pull(slot);
    if (stripes_written > 0) array_.write(0, stripes_written * array_.rig.geometry.stripe_bytes());
    stripes_written_ = std::max(stripes_written_, stripes_written);
  }

  void mend(int slot, bool comes_back) {
    repairs_.push_back(
        {now(), comes_back ? static_cast<double>(stripes_written_) / kStripesToRepair : 1});
    if (comes_back) return array_.put_back(slot);
    array_.world.run(array_.rig.array->replace(array_.member(slot).uuid, array_.plug_new_disk()));
  }

  SlowlyRepairedArray array_;
  const Instant began_ = array_.world.now();
  std::vector<Repair> repairs_;
  std::vector<double> ends_;
  int losses_ = 0;
  uint64_t stripes_written_ = 0;
};

TEST(RepairOrder, ACatchUpDoesNotGrowByWhatALaterOneHasMissed) {
  SlowlyRepairedArray array;
  const uint64_t stripe_bytes = array.rig.geometry.stripe_bytes();
  array.pull(0);
  array.write(0, kStripesToRepair / 5 * stripe_bytes);
  array.put_back(0);
  array.pull(1);
  array.write(0, kStripesToRepair * 9 / 10 * stripe_bytes);
  array.put_back(1);
  EXPECT_LT(array.time_until_it_can_lose(2), 0.3);
  array.expect_whole();
}

TEST(RepairOrder, RedundancyIsBackWithinATenthOfAPassOfTheBestOrder) {
  const char* wanted = std::getenv("GFRAID_NIGHTS");
  double worst = -1;
  for (uint64_t seed = 1; seed <= (wanted != nullptr ? std::stoull(wanted) : 20); ++seed) {
    const double lateness = RandomNight(seed).run();
    EXPECT_LE(lateness, 0.1) << "seed " << seed;
    worst = std::max(worst, lateness);
  }
  fmt::print("at most {:.3f} of a pass late\n", worst);
}

}  // namespace
}  // namespace gfraid::sim
