// How the slices of a background pass start.
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

class Windows : public testing::Test {
 protected:
  // Enough for a window of four slices every 25 ms.
  static constexpr uint64_t kSlicesPerSecond = 160;

  Windows() {
    array_.rig.array->limit_tasks(kSlicesPerSecond * slice_bytes_);
    array_.world.run(array_.rig.array->scrub(RepairMode::check));
  }

  uint64_t slices_read_in(Duration time) {
    const uint64_t before = array_.disks[0]->bytes_read;
    array_.wait(time);
    return (array_.disks[0]->bytes_read - before) / slice_bytes_;
  }

  // In any of the next 50 steps of 2 ms.
  uint64_t most_slices_at_once() {
    uint64_t most = 0;
    for (int step = 0; step < 50; ++step) most = std::max(most, slices_read_in(2ms));
    return most;
  }

  FilledArray array_{{.stripes = 512}};
  const uint64_t slice_bytes_ = array_.rig.geometry.slice_width_bytes();
};

TEST_F(Windows, SlicesStartTogetherAndKeepToTheLimit) {
  EXPECT_EQ(most_slices_at_once(), 4);
  EXPECT_NEAR(static_cast<double>(slices_read_in(1s)), kSlicesPerSecond, 4);
}

TEST_F(Windows, SlicesStartOneByOneUntilAClientHasBeenQuietForASecond) {
  array_.write(0, kBlockBytes);
  array_.wait(200ms);
  EXPECT_EQ(most_slices_at_once(), 1);
  array_.wait(1s);
  EXPECT_GE(most_slices_at_once(), 4);
}

}  // namespace
}  // namespace gfraid::sim
