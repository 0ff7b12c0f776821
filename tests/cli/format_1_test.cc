// Arrays that format version 1 wrote: see tests/fixtures/format-1.

#include <bit>
#include <regex>

#include "cli/fixture.h"
#include "daemon/config.h"

namespace gfraid::test {
namespace {

constexpr int kSlots = 6;
constexpr int kParities = 3;

class Format1Test : public CliTest {
 protected:
  // With the disks whose numbers have a bit in `present`.
  void unpack(const std::string& fixture, unsigned present) {
    for (const std::string& disk : disks_) fs::remove(disk);
    fs::remove(config_path());
    disks_.clear();
    fixture_ = fixture;
    for (int number = 0; present >> number != 0; ++number) {
      if ((present >> number & 1) != 0) disks_.push_back(fmt::format("d{}.img", number));
    }
    const Words tar = {"tar", "--zstd", "-xf", folder_ / (fixture + ".tar.zst")};
    ASSERT_EQ(run(tar + disks_).status, 0);
    for (std::string& disk : disks_) disk = path(disk);
  }

  void serve() { start({"--frontend", "nbd", "--backend", "cpu"}); }

  bool is_the_volume(const std::string& bytes) const {
    put_file(path("volume"), bytes);
    const std::string hash = run({"sha256sum", "volume"}).out.substr(0, 64);
    const std::string line = fmt::format("\n{}  {}\n", hash, fixture_);
    return contents_of(folder_ / "README.txt").find(line) != std::string::npos;
  }

  bool serves_the_volume() const { return is_the_volume(client().read_all()); }
  bool dumps_the_volume() const { return is_the_volume(expect(0, Words{"dump"} + disks_).out); }

  const fs::path folder_ = GFRAID_SOURCE_DIR "/tests/fixtures/format-1";

 private:
  std::string fixture_;
};

class Format1 : public Format1Test, public testing::WithParamInterface<std::string> {
 protected:
  void unpack(unsigned present) { Format1Test::unpack(GetParam(), present); }

  void erase_logs() const {
    for (const std::string& disk : disks_) overwrite(disk, kLogOffset, std::string(kBlockBytes, 0));
  }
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
    serve();
    EXPECT_TRUE(serves_the_volume());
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

// Arrays that were left with work to do.
class Format1Left : public Format1Test {
 protected:
  // Any task hardly moves, until finish_task().
  void open(const std::string& fixture, int disks = 5) {
    unpack(fixture, (1U << disks) - 1);
    expect(0, Words{"import"} + disks_);
    configure("task_rate_limit = \"4 KiB/s\"");
    serve();
  }

  TaskReport task() const { return status().task.value_or(TaskReport{"none"}); }

  void finish_task() const {
    gfraid({"limit", "tank", "unlimited"});
    wait_until("the task ends", [this] { return !status().task; });
  }

  Report scrub() const {
    gfraid({"scrub", "tank"});
    finish_task();
    return status();
  }

  // A scrub finds nothing to heal, and the parities can stand in for the first two disks.
  void expect_whole() {
    EXPECT_TRUE(serves_the_volume());
    const Report report = scrub();
    EXPECT_EQ(report.can_lose, report.parity_members);
    EXPECT_NE(report.scrub.finished_unix_time, 0);
    EXPECT_EQ(report.scrub.damaged_blocks, 0);
    expect(0, {"status", "tank"});
    stop();
    disks_.erase(disks_.begin(), disks_.begin() + 2);
    EXPECT_TRUE(dumps_the_volume());
  }
};

TEST_F(Format1Left, ARebuildGoesOnWhereItStopped) {
  open("half_rebuilt");
  EXPECT_EQ(task().kind, "rebuild");
  EXPECT_GT(task().done_bytes, kMiB);
  EXPECT_TRUE(serves_the_volume());
  finish_task();
  expect_whole();
}

TEST_F(Format1Left, AMemberThatWasAwayCatchesUp) {
  open("away");
  EXPECT_EQ(task().kind, "catch-up");
  EXPECT_TRUE(serves_the_volume());
  finish_task();
  expect_whole();
}

TEST_F(Format1Left, UnsyncedRegionsAreResynced) {
  open("unsynced");
  EXPECT_EQ(task().kind, "resync");
  EXPECT_TRUE(serves_the_volume());
  finish_task();
  expect_whole();
}

TEST_F(Format1Left, AnAdoptedArrayIsWhole) {
  open("adopted");
  EXPECT_EQ(task().kind, "none");
  expect_whole();
}

TEST_F(Format1Left, TheyTakeChecksumsWhileTheyServe) {
  for (const auto& [fixture, disks] : {std::pair("logged", 6), std::pair("adopted", 5)}) {
    SCOPED_TRACE(fixture);
    open(fixture, disks);
    expect(0, {"checksums", "tank", "on"});
    EXPECT_TRUE(serves_the_volume());
    finish_task();
    EXPECT_EQ(status().checksums->covered_bytes, status().size_bytes);
    expect_whole();
    fs::remove_all(path("config"));
  }
}

TEST_F(Format1Left, ASpareTakesOver) {
  open("spare", 6);
  EXPECT_EQ(status().members.back().state, "spare");
  gfraid({"fail", "tank", "4"});
  finish_task();
  EXPECT_EQ(status().members[4].path, disks_[5]);
  expect_whole();
}

TEST_F(Format1Left, ALostRangeIsAnErrorUntilItIsWritten) {
  open("lost");
  const Report report = scrub();
  ASSERT_EQ(report.lost_ranges.size(), 1);
  EXPECT_EQ(report.lost_ranges[0].offset, 0);
  EXPECT_EQ(report.lost_ranges[0].length, kBlockBytes);
  EXPECT_THROW(client().read(0, kBlockBytes), Error);

  std::string stripe;
  while (stripe.size() < kBlockBytes) stripe += "part 00 block 0\n";
  stripe += client().read(kBlockBytes, 2 * kBlockBytes);
  client().write(0, stripe, LIBNBD_CMD_FLAG_FUA);
  expect_whole();
}

TEST_F(Format1Left, AScrubDoesNotHealTowardsInvertedParities) {
  open("inverted", 8);
  for (int pass = 0; pass < 2; ++pass) {
    const ScrubReport found = scrub().scrub;
    EXPECT_EQ(found.healed_blocks, 0);
    ASSERT_EQ(found.undecided_volume_offsets.size(), 1);
    EXPECT_EQ(found.undecided_volume_offsets[0].front(), 0);
    EXPECT_TRUE(serves_the_volume());
    expect(1, {"status", "tank"});
  }
  gfraid({"scrub", "tank", "--trust-data"});
  finish_task();
  expect_whole();
}

TEST_F(Format1Test, ItsConfigsStartTheArrayAndOnlyAWrittenFastHolds) {
  for (const auto& [name, consistency] : {std::pair("tank.toml", Consistency::strict),
                                          std::pair("every-key.toml", Consistency::fast)}) {
    SCOPED_TRACE(name);
    unpack("spare", 0b111111);
    const std::string text =
        std::regex_replace(contents_of(folder_ / name), std::regex("/tmp/tank/"), path(""));
    EXPECT_EQ(parse_config(text, config_path()).engine.array.consistency, consistency);
    fs::remove_all(path("config"));
    fs::create_directories(path("config"));
    put_file(config_path(), text);
    serve();
    EXPECT_TRUE(serves_the_volume());
    expect(0, {"status", "tank"});
    stop();
  }
}

}  // namespace
}  // namespace gfraid::test
