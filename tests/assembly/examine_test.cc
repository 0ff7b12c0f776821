#include "assembly/examine.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/reactor.h"
#include "base/units.h"
#include "bench/complete_soon.h"

namespace gfraid {
namespace {

constexpr uint64_t kOlderGeneration = 8;
constexpr uint64_t kNewerGeneration = 9;

Label label_of_generation(uint64_t generation) {
  Label label{.array_uuid = Uuid::from_random(1, 2),
              .name = "tank",
              .geometry = {2, 1, 1, 64 * kKiB, 512, kMiB},
              .region_bytes = kMiB,
              .log_bytes = 512 * kKiB,
              .generation = generation,
              .base_generation = 1,
              .regions = RegionBits::none(1)};
  for (int i = 0; i < 3; ++i) {
    label.members.push_back(
        {.uuid = Uuid::from_random(i, 9), .number = i, .slot = i, .data_offset = kMiB});
  }
  return label;
}

// The first reads of its newer label fail.
class GlitchingDisk final : public Disk {
 public:
  GlitchingDisk(int failures, Errno error) : failures_(failures), error_(error) {
    put_label(kLabelOffsets[0], label_of_generation(kNewerGeneration));
    put_label(kLabelOffsets[1], label_of_generation(kOlderGeneration));
  }

  const DiskInfo& info() const override { return info_; }
  Presence presence() const override { return Presence::whole; }
  void submit(DiskRequest& request) override {
    if (request.offset == kLabelOffsets[0] && failures_-- > 0) {
      complete_soon(request, -error_);
      return;
    }
    std::copy_n(&bytes_[request.offset], request.length,
                static_cast<std::byte*>(request.parts.front().iov_base));
    complete_soon(request, static_cast<int>(request.length));
  }

 private:
  void put_label(uint64_t offset, const Label& label) {
    std::ranges::copy(encode_label(label, label.members.front().uuid), &bytes_[offset]);
  }

  DiskInfo info_{.size_bytes = 2 * kMiB};
  std::vector<std::byte> bytes_{info_.size_bytes};
  int failures_;
  Errno error_;
};

DeviceMetadata examine_after(int failures, Errno error = EIO) {
  return Reactor().run(examine({std::make_shared<GlitchingDisk>(failures, error)})).front();
}

TEST(Examine, AnErrorThatPassesDoesNotLetTheOlderLabelWin) {
  const DeviceMetadata device = examine_after(1);
  EXPECT_EQ(device.copy.value().label.generation, kNewerGeneration);
  EXPECT_EQ(device.intact_copies, 2);
  EXPECT_EQ(device.read_error, 0);
}

TEST(Examine, AnErrorThatStaysLeavesTheOtherLabel) {
  const DeviceMetadata device = examine_after(100);
  EXPECT_EQ(device.copy.value().label.generation, kOlderGeneration);
  EXPECT_EQ(device.read_error, EIO);
}

TEST(Examine, AShortageOfTheHostsIsNoErrorOfTheDisks) {
  EXPECT_EQ(examine_after(2, ENOMEM).intact_copies, 2);
}

// A round that was cut short leaves a high generation on a member that was then dropped.
TEST(NewestLabel, HasTheHighestBaseWhateverItsGeneration) {
  std::vector<DeviceMetadata> devices(2);
  devices[0].copy = {{.generation = 12, .base_generation = 9}};
  devices[1].copy = {{.generation = 11, .base_generation = 10}};
  EXPECT_EQ(newest_label(devices, Uuid()), &devices[1].copy->label);
}

}  // namespace
}  // namespace gfraid
