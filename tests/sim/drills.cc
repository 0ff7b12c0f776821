#include "sim/drills.h"

#include <algorithm>

#include "sim/rig.h"

namespace gfraid::sim {
namespace {

// Wide enough that read-modify-write reads less.
Shape wide_shape(Dice& dice, bool starts_in_sync) {
  return {.data_members = dice.between(6, 8),
          .parity_members = dice.between(1, 2),
          .chunk_bytes = kBlockBytes,
          .stripes = 4,
          .zeroes_cheaply = starts_in_sync};
}

// One block of one stripe of an array that has just started.
class Drill {
 public:
  Drill(uint64_t seed, bool starts_in_sync)
      : world_(seed), rig_(world_, wide_shape(world_.dice, starts_in_sync)) {
    rig_.options.consistency = Consistency::fast;
    rig_.options.task_bytes_per_second = 1;  // So that a resync gets nowhere.
    if (!starts_in_sync) rig_.destroy_map();
    world_.run(rig_.start());
  }

  // A logged update's parity relies on the blocks around it. So if it survives, they must too.
  void update_an_unlogged_stripe() {
    Bytes stripe = rig_.random_bytes(rig_.geometry.stripe_bytes());
    if (world_.dice.one_in(2)) {  // In used space, the stripe is no fill.
      const Bytes earlier = rig_.random_bytes(kBlockBytes);
      world_.run(rig_.write(block_offset_, earlier));
      world_.run(rig_.stop());
      world_.run(rig_.start());
    }
    world_.run(rig_.write(stripe_offset_, stripe));
    world_.run(sleep_for(Rig::kTick / 2));
    world_.run(rig_.write(block_offset_, block_, true),
               1 + world_.dice.below(8 * rig_.disks.size()), [this] { rig_.crash(true); });
    rig_.options.trusts_parity = true;  // To see what a later resync would not put right.
    restart_without((position_ + 1) % rig_.geometry.data_members);
    if (read(block_offset_, kBlockBytes) != block_) return;
    std::ranges::copy(block_, &stripe[block_offset_ - stripe_offset_]);
    if (read(stripe_offset_, stripe.size()) != stripe) {
      violation("an update outlived the stripe that it was made to");
    }
  }

  void update_before_the_resync() {
    write_durably();
    restart_without(position_);
    if (read(block_offset_, kBlockBytes) != block_) {
      violation("a flushed block was built on parity that is not in sync");
    }
  }

  // The world ends a task that takes for ever.
  void update_on_a_hung_member() {
    SimDisk& disk = disk_of(position_);
    disk.set_fault(Fault::hung);
    write_durably();
    disk.set_fault(Fault::none);
  }

 private:
  SimDisk& disk_of(int position) { return *rig_.disks[rig_.geometry.slot_of(slice_, position)]; }

  void write_durably() {
    if (world_.run(rig_.write(block_offset_, block_, true)) != 0) violation("a write failed");
  }

  Bytes read(uint64_t offset, size_t length) {
    Bytes bytes(length);
    if (world_.run(rig_.read(offset, bytes)) != 0) violation("a read failed");
    return bytes;
  }

  void restart_without(int position) {
    rig_.crash(true);
    world_.run(rig_.stop());
    world_.drain();
    std::erase(rig_.disks, &disk_of(position));
    world_.run(rig_.start());
  }

  World world_;
  Rig rig_;
  const uint64_t slice_ = 1 + world_.dice.below(3);  // A resync takes the first at once.
  const int position_ = world_.dice.between(0, rig_.geometry.data_members - 1);
  const uint64_t stripe_offset_ = rig_.geometry.volume_offset(slice_, 0);
  const uint64_t block_offset_ = rig_.geometry.volume_offset(slice_, position_);
  const Bytes block_ = rig_.random_bytes(kBlockBytes);
};

}  // namespace

void run_drills(uint64_t seed) {
  Drill(seed, true).update_an_unlogged_stripe();
  Drill(seed, false).update_before_the_resync();
  Drill(seed, true).update_on_a_hung_member();
}

}  // namespace gfraid::sim
