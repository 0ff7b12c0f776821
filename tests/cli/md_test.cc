// Arrays that mdadm made: see tests/fixtures/md.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "cli/fixture.h"
#include "format/md_superblock.h"
#include "support/md_fields.h"

namespace gfraid::test {
namespace {

struct MdArray {
  const char* name;
  int disks;
  int parity_members;
};

class Md : public CliTest, public testing::WithParamInterface<MdArray> {
 protected:
  void SetUp() override {
    const std::string fixture =
        std::string(GFRAID_SOURCE_DIR "/tests/fixtures/md/") + GetParam().name;
    ASSERT_EQ(run({"tar", "--zstd", "--strip-components=1", "-xf", fixture + ".tar.zst"}).status,
              0);
    for (int slot = 0; slot < GetParam().disks; ++slot) {
      disks_.push_back(path(fmt::format("d{}.img", slot)));
    }

    expect(0, Words{"dump", "--output", "volume"} + disks_);
    const std::string hash = run({"sha256sum", "volume"}).out.substr(0, 64);
    ASSERT_NE(contents_of(fixture + ".txt").find("/dev/md0: " + hash + "\n"), std::string::npos);
    data_ = contents_of(path("volume"));
    fs::remove(path("volume"));
  }

  void adopt() {
    expect(0, Words{"adopt", "tank"} + Words(disks_.rbegin(), disks_.rend()));
    configure("frontend = \"nbd\"\nbackend = \"cpu\"");
  }

  void add_parities_up_to(int count) {
    for (int parity = GetParam().parity_members; parity < count; ++parity) {
      disks_.push_back(make_disk(fmt::format("p{}.img", parity), 24 * kMiB));
      expect(0, {"add-parity", "tank", disks_.back(), "--wait"});
    }
    EXPECT_EQ(status().can_lose, count);
  }

  void write_at(uint64_t offset, size_t length) {
    data_.replace(offset, length, random_bytes(length, offset));
    client().write(offset, data_.substr(offset, length));
  }

  static void rewrite_superblock_as_md(const std::string& disk) {
    std::string block = contents_of(disk).substr(kMdSuperblockOffset, kBlockBytes);
    md_fields::seal(std::as_writable_bytes(std::span(block)));
    overwrite(disk, kMdSuperblockOffset, block);
  }
};

TEST_P(Md, DumpReadsItDegradedAndADryRunWritesNothing) {
  const Words before = snapshot(disks_);
  EXPECT_TRUE(dumps_data(Words(disks_.begin() + GetParam().parity_members, disks_.end())));
  EXPECT_SAYS(expect(0, {"examine", disks_[1]}), "last written by md");
  EXPECT_SAYS(expect(2, {"import", disks_[0]}), "gfraid adopt");
  EXPECT_SAYS(expect(2, Words{"create", "x", "--parity", "1"} + disks_), "md array");
  EXPECT_SAYS(expect(0, Words{"adopt", "tank", "--dry-run"} + disks_), "Would adopt");
  EXPECT_FALSE(fs::exists(config_path()));
  EXPECT_TRUE(snapshot(disks_) == before);
}

TEST_P(Md, AdoptionCanBeFinishedButIsNotRepeated) {
  // As if cut off with the first label written, and no superblock.
  const Words untouched = snapshot(disks_);
  adopt();
  overwrite(disks_[0], 0, untouched[0].substr(0, kLabelOffsets[0]));
  for (size_t slot = 1; slot < disks_.size(); ++slot) put_file(disks_[slot], untouched[slot]);
  expect(0, Words{"adopt", "tank"} + disks_);
  EXPECT_SAYS(expect(2, Words{"adopt", "tank"} + disks_), "gfraid import");
  EXPECT_SAYS(expect(2, Words{"adopt", "other", "--force"} + disks_), "named tank here");
  expect(0, Words{"adopt", "tank", "--force"} + disks_);
  start();
  EXPECT_EQ(status().state, "healthy");
  EXPECT_TRUE(serves_data());
}

TEST_P(Md, ItGainsParitiesAndThenSurvivesAnyFourLosses) {
  adopt();
  start();
  EXPECT_TRUE(serves_data());
  write_at(3 * kMiB + 512, 2 * kMiB);
  add_parities_up_to(4);
  write_at(40 * kMiB, 12288);
  stop();

  std::mt19937 random(GetParam().disks);
  for (int sample = 0; sample < 6; ++sample) {
    std::ranges::shuffle(disks_, random);
    EXPECT_TRUE(dumps_data(Words(disks_.begin() + 4, disks_.end()))) << "sample " << sample;
  }
  for (int lost = 0; lost < 4; ++lost) fs::remove(disks_[lost]);
  start();
  EXPECT_EQ(status().can_lose, 0);
  EXPECT_TRUE(serves_data());
}

TEST_P(Md, ItBecomesAWiderRaid6ThatMdCouldRead) {
  adopt();
  add_parities_up_to(2);
  if (GetParam().parity_members == 1) expect(0, {"reshape", "tank", "--layout", "md"});
  disks_.push_back(make_disk("wider.img", 24 * kMiB));
  expect(0, {"grow", "tank", disks_.back()});
  EXPECT_SAYS(expect(0, {"examine", "--json", disks_.back()}), "\"level\": 6");
  data_.resize(status().size_bytes);
  EXPECT_TRUE(dumps_data(Words{"--md"} + Words(disks_.begin() + 2, disks_.end())));
}

TEST_P(Md, ALocklessBitmapMeansThatAllParityIsComputedAnew) {
  using namespace std::string_literals;
  for (const std::string& disk : disks_) {
    overwrite(disk, kMdSuperblockOffset + md_fields::kFeaturesAt, "\1");
    overwrite(disk, kMdSuperblockOffset + md_fields::kBitmapOffsetAt, "\x08\0\0\0"s);
    overwrite(disk, 2 * kMdSuperblockOffset, "bitm\6\0\0\0"s);
    rewrite_superblock_as_md(disk);
  }
  // The first stripe's P.
  const auto found = nlohmann::json::parse(expect(0, {"examine", disks_.back(), "--json"}).out);
  overwrite(disks_.back(), found[0]["data_offset_bytes"], random_bytes(kBlockBytes, 1));
  adopt();
  EXPECT_FALSE(status().parity_is_in_sync);
  start();
  expect(0, {"wait", "tank"});
  stop();
  EXPECT_TRUE(dumps_data(Words(disks_.begin() + GetParam().parity_members, disks_.end())));
}

TEST_P(Md, ALogicalBlockSizeIsKeptOnlyWhereItSaysSomething) {
  using namespace std::string_literals;
  const Words untouched = snapshot(disks_);
  const size_t at = kMdSuperblockOffset + md_fields::kLogicalBlockSizeAt;
  for (const auto& [before, after] :
       {std::pair("\0\x02"s, "\0\0"s), std::pair("\0\x10"s, "\0\x10"s)}) {
    for (size_t slot = 0; slot < disks_.size(); ++slot) {
      put_file(disks_[slot], untouched[slot]);
      overwrite(disks_[slot], at, before);
      rewrite_superblock_as_md(disks_[slot]);
    }
    expect(0, Words{"adopt", "tank"} + disks_);
    EXPECT_EQ(contents_of(disks_[0]).substr(at, 2), after);
  }
}

TEST_P(Md, StaleParitiesGiveAnErrorUntilTheyAreRecomputed) {
  adopt();
  add_parities_up_to(3);
  for (int slot = 0; slot < GetParam().disks; ++slot) rewrite_superblock_as_md(disks_[slot]);

  const Words without_three(disks_.begin() + 3, disks_.end());
  EXPECT_EQ(expect(2, Words{"dump"} + without_three).out.size(), 0U);
  fs::create_directory(path("drawer"));
  for (int slot = 0; slot < 3; ++slot) {
    fs::rename(disks_[slot], path(fmt::format("drawer/{}", slot)));
  }
  expect(2, {"start", "tank"});
  expect(2, {"start", "tank", "--force"});
  for (int slot = 0; slot < 3; ++slot) {
    fs::rename(path(fmt::format("drawer/{}", slot)), disks_[slot]);
  }

  start();
  expect(0, {"wait", "tank"});
  EXPECT_SAYS(expect(0, {"status", "tank"}), "Linux md has written");
  stop();
  EXPECT_TRUE(dumps_data(without_three));
}

TEST_P(Md, DirtyAndDegradedItGivesNoByteThatNothingVouchesFor) {
  for (const std::string& disk : disks_) {
    overwrite(disk, kMdSuperblockOffset + md_fields::kResyncOffsetAt, std::string(8, 0));
    rewrite_superblock_as_md(disk);
  }
  const Words survivors(disks_.begin() + 1, disks_.end());
  EXPECT_SAYS(expect(2, Words{"dump"} + survivors), "dirty and degraded");
  EXPECT_TRUE(dumps_data(Words{"--force", "--trust-parity"} + survivors));
  if (GetParam().parity_members == 2) {
    EXPECT_TRUE(dumps_data(Words{"--force"} + survivors));
  } else {
    EXPECT_SAYS(expect(1, Words{"dump", "--force", "--output", "volume"} + survivors),
                "--trust-parity");
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Md,
                         testing::Values(MdArray{"raid5-4disk-64k", 4, 1},
                                         MdArray{"raid6-6disk-64k", 6, 2}),
                         [](const auto& test) { return std::string(test.param.name, 5); });

}  // namespace
}  // namespace gfraid::test
