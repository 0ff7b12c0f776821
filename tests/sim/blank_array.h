#pragma once

#include "format/wire.h"
#include "sim/filled_array.h"
#include "sim/md_stand_in.h"

namespace gfraid::sim {

// A FilledArray that nothing has been written to yet. Its initialization is paused.
class BlankArray : public FilledArray {
 public:
  explicit BlankArray(const Shape& shape = {}, uint64_t seed = 1)
      : FilledArray(shape, seed, Blank{}),
        unit(shape.stripes_per_unit * rig.geometry.stripe_bytes()) {
    start();
    if (status().task) rig.array->pause_tasks(true);
  }

  const uint64_t unit;  // Of the volume, in bytes.

  Volume& volume() const { return rig.array->volume(); }

  void initialize() {
    rig.array->limit_tasks(0);
    rig.array->pause_tasks(false);
    wait_for_tasks();
  }

  // Whole units.
  void discard(uint64_t offset, uint64_t length) {
    EXPECT_EQ(world.run(volume().discard(offset, length, false)), 0);
    std::fill_n(&contents[offset], length, std::byte{0});
  }

  void cut_power_and_lose_two() {
    cut_power();
    unplug(0);
    unplug(3);
    start();
  }

  // In those whole stripes of the volume.
  bool members_hold_zeros(Range bytes) const {
    const int k = rig.geometry.data_members;
    for (uint64_t at = bytes.begin / k; at < bytes.end / k; at += kBlockBytes) {
      const auto is_blank = [&](SimDisk* disk) {
        return is_zero(disk->peek(rig.data_offset + at));
      };
      if (!std::ranges::all_of(disks, is_blank)) return false;
    }
    return true;
  }
};

}  // namespace gfraid::sim
