// Arrays that format version 1 wrote: see tests/fixtures/format-1.

#include <bit>

#include "cli/fixture.h"

namespace gfraid::test {
namespace {

constexpr int kSlots = 6;
constexpr int kParities = 3;

class Format1 : public CliTest, public testing::WithParamInterface<std::string> {
 protected:
  // With the members whose slots have a bit in `present`.
  void unpack(unsigned present) {
    for (const std::string& disk : disks_) fs::remove(disk);
    fs::remove(config_path());
    disks_.clear();
    for (int slot = 0; slot < kSlots; ++slot) {
      if ((present >> slot & 1) != 0) disks_.push_back(fmt::format("d{}.img", slot));
    }
    const Words tar = {"tar", "--zstd", "-xf", folder_ / (GetParam() + ".tar.zst")};
    ASSERT_EQ(run(tar + disks_).status, 0);
    for (std::string& disk : disks_) disk = path(disk);
  }

  bool is_the_volume(const std::string& bytes) const {
    put_file(path("volume"), bytes);
    const std::string hash = run({"sha256sum", "volume"}).out.substr(0, 64);
    const std::string line = fmt::format("\n{}  {}\n", hash, GetParam());
    return contents_of(folder_ / "README.txt").find(line) != std::string::npos;
  }

  bool dumps_the_volume() const { return is_the_volume(expect(0, Words{"dump"} + disks_).out); }

  void erase_logs() const {
    for (const std::string& disk : disks_) overwrite(disk, kLogOffset, std::string(kBlockBytes, 0));
  }

  const fs::path folder_ = GFRAID_SOURCE_DIR "/tests/fixtures/format-1";
};

TEST_P(Format1, DumpReadsItWholeAndWithoutAnyThreeMembers) {
  for (unsigned present = 0; present < 1U << kSlots; ++present) {
    if (std::popcount(present) != kSlots && std::popcount(present) != kSlots - kParities) continue;
    unpack(present);
    EXPECT_TRUE(dumps_the_volume()) << "members " << present;
  }
}

TEST_P(Format1, TheDaemonServesItWholeAndWithoutThreeMembers) {
  for (const unsigned present : {0b111111, 0b111000, 0b010011}) {
    SCOPED_TRACE(present);
    unpack(present);
    expect(0, Words{"import"} + disks_);
    start({"--frontend", "nbd", "--backend", "cpu"});
    EXPECT_TRUE(is_the_volume(client().read_all()));
    EXPECT_EQ(status().can_lose, std::popcount(present) - (kSlots - kParities));
    stop();
    erase_logs();
    EXPECT_TRUE(dumps_the_volume());
  }
}

TEST_P(Format1, OnlyTheLoggedCopyNeedsItsLogs) {
  for (const unsigned present : {0b111111, 0b111000}) {
    unpack(present);
    erase_logs();
    EXPECT_EQ(dumps_the_volume(), GetParam() == "clean") << "members " << present;
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Format1, testing::Values("clean", "logged"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace gfraid::test
