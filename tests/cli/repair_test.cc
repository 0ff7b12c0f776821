// The life of an array: failures, spares, rebuilds, replacements and scrubs.

#include <fcntl.h>
#include <sys/file.h>

#include <sstream>

#include "base/file_descriptor.h"
#include "cli/fixture.h"

namespace gfraid::test {
namespace {

constexpr uint64_t kDamageOffset = 4 * kMiB;  // In a stripe whose data is in slots 0 to 2.

class Repair : public CliTest {
 protected:
  void SetUp() override {
    create_filled(3, 3);
    fs::create_directory(path("drawer"));
  }

  std::string new_disk() {
    std::string disk = path("new" + std::to_string(++new_disks_));
    put_file(disk, random_bytes(8 * kMiB, new_disks_));
    return disk;
  }

  void unplug(int slot) { fs::rename(disks_[slot], path("drawer/" + std::to_string(slot))); }
  void plug_in(int slot) { fs::rename(path("drawer/" + std::to_string(slot)), disks_[slot]); }
  void corrupt(int slot) { overwrite(disks_[slot], kDamageOffset, "silent corruption"); }

  // For what the parities must do by themselves.
  void do_without_checksums() const { expect(0, {"checksums", "tank", "off"}); }

  void write_a_little() {
    data_.replace(kMiB, 8192, random_bytes(8192, 77));
    client().write(kMiB, data_.substr(kMiB, 8192), LIBNBD_CMD_FLAG_FUA);
  }

  // As a new user would: types the first command that `status` shows, until it shows none.
  void follow_the_advice() {
    for (int step = 0; step < 8; ++step) {
      const Outcome shown = gfraid({"status", "tank"});
      if (shown.status == 0) return expect_whole();
      const std::vector<Advice> advice = status().advice;
      if (advice.empty()) continue;  // A task has just finished.
      for (std::string command : advice[0].commands) {
        if (!shown.says("  " + command + "\n")) break;  // The state has just moved on.
        for (size_t at = 0; (at = command.find("NEW-DEVICE")) != std::string::npos;) {
          command.replace(at, std::string_view("NEW-DEVICE").size(), new_disk());
        }
        trail_ << command << ": " << run({"bash", "-c", command});
      }
    }
    FAIL() << trail_.str() << gfraid({"status", "tank"});
  }

  // Either half of the members gives back every byte.
  void expect_whole() {
    const Report report = status();
    ASSERT_EQ(report.state, "healthy") << trail_.str();
    EXPECT_EQ(report.can_lose, 3);
    EXPECT_TRUE(serves_data());
    expect(0, {"stop", "tank"});
    for (const int first : {0, 3}) {
      const auto member = [&](int i) { return report.members[first + i].path; };
      EXPECT_TRUE(dumps_data({member(0), member(1), member(2)})) << first;
    }
  }

  int new_disks_ = 0;
  std::ostringstream trail_;
};

TEST_F(Repair, AdviceLeadsBackFromThreeLostMembers) {
  for (const int slot : {0, 2, 5}) fs::remove(disks_[slot]);
  follow_the_advice();
  EXPECT_EQ(new_disks_, 3);
}

TEST_F(Repair, AdviceLeadsBackFromOneAwayAndOneLost) {
  unplug(4);
  unplug(1);
  start();
  write_a_little();
  plug_in(4);
  follow_the_advice();
  EXPECT_EQ(new_disks_, 1);
}

TEST_F(Repair, AdviceLeadsBackFromAFailedMember) {
  start();
  expect(0, {"fail", "tank", disks_[2]});
  write_a_little();
  follow_the_advice();
  EXPECT_EQ(new_disks_, 0);
}

TEST_F(Repair, AdviceLeadsBackFromAMemberThatVanishesWhileServing) {
  start();
  fs::remove(disks_[1]);
  wait_until("it is noticed", [&] { return status().state == "degraded"; });
  follow_the_advice();
}

TEST_F(Repair, AdviceLeadsBackFromARemovedMemberThatIsStillRemembered) {
  start();
  expect(2, {"remove", "tank", "3"});
  expect(0, {"fail", "tank", status().members[3].uuid});
  expect(0, {"remove", "tank", "d3.img"});
  stop();
  start();
  const Outcome shown = expect(1, {"status", "tank"});
  EXPECT_SAYS(shown, "degraded [UUU_UU], can lose 2 members");
  EXPECT_SAYS(shown, "Slot 3 lost " + disks_[3] + " at 20");
  EXPECT_SAYS(shown, "an admin failed it");
  follow_the_advice();
}

TEST_F(Repair, AdviceLeadsBackFromAPausedRebuild) {
  unplug(0);
  start();
  expect(0, {"pause", "tank"});
  expect(0, {"add", "tank", new_disk()});
  EXPECT_SAYS(expect(1, {"status", "tank"}), "[rUUUUU]");
  const Report report = status();
  EXPECT_TRUE(report.task.value().paused);
  EXPECT_EQ(report.members.size(), 6U);
  EXPECT_EQ(report.departed.at(0).path, disks_[0]);
  expect(0, {"remove", "tank", disks_[0]});
  follow_the_advice();
}

TEST_F(Repair, AdviceLeadsBackFromACancelledRebuild) {
  unplug(0);
  start();
  expect(0, {"limit", "tank", "1 KiB/s"});
  expect(0, {"rebuild", "tank", new_disk()});
  EXPECT_EQ(status().task.value().kind, "rebuild");
  expect(0, {"cancel", "tank"});
  expect(0, {"limit", "tank", "unlimited"});
  EXPECT_EQ(status().map(), "[_UUUUU]");
  follow_the_advice();
}

TEST_F(Repair, AdviceLeadsBackFromAFailedArray) {
  start();
  for (const char* slot : {"0", "1", "2", "3"}) expect(0, {"fail", "tank", slot, "--force"});
  EXPECT_EQ(status().state, "failed");
  follow_the_advice();
}

TEST_F(Repair, AdviceLeadsBackFromAReadOnlyDegradedArray) {
  unplug(5);
  start({"--read-only"});
  follow_the_advice();
}

TEST_F(Repair, AdviceLeadsBackFromDamageThatACheckFound) {
  corrupt(1);
  start();
  EXPECT_SAYS(expect(1, {"scrub", "tank", "--check-only", "--wait"}), "1 damaged block, 0 healed");
  follow_the_advice();
}

TEST_F(Repair, ASpareTakesOverByItself) {
  start();
  const std::string spare = new_disk();
  EXPECT_SAYS(expect(0, {"add", "tank", spare}), "is a spare");
  stop();
  start();
  expect(0, {"fail", "tank", "4"});
  expect(0, {"wait", "tank"});
  EXPECT_EQ(status().members[4].path, spare);
  expect_whole();
}

TEST_F(Repair, ReplaceKeepsTheRedundancyAndUpdatesTheConfig) {
  start();
  const std::string disk = new_disk();
  expect(0, {"pause", "tank"});
  expect(0, {"replace", "tank", "1", disk});
  const Report during = status();
  EXPECT_EQ(during.can_lose, 3);
  EXPECT_EQ(during.members.at(1).path, disks_[1]);
  EXPECT_EQ(during.members.at(6).state, "replacement");
  expect(0, {"resume", "tank"});
  expect(0, {"wait", "tank"});
  EXPECT_EQ(status().members[1].path, disk);
  expect_whole();
  EXPECT_NE(contents_of(config_path()).find(disk), std::string::npos);
  EXPECT_EQ(contents_of(config_path()).find(disks_[1]), std::string::npos);
}

TEST_F(Repair, AdviceLeadsBackFromAnUndecidedRow) {
  do_without_checksums();
  corrupt(0);
  overwrite(disks_[1], kDamageOffset + 100, "more of it");
  EXPECT_SAYS(expect(1, {"scrub", "tank", "--wait"}), "1 undecided row");
  start();
  EXPECT_SAYS(expect(1, {"status", "tank"}), "1 row on record, 1 undecided");
  for (const Report report = status();
       const uint64_t at : report.scrub.undecided_volume_offsets.at(0)) {
    client().write(at, data_.substr(at, kBlockBytes), LIBNBD_CMD_FLAG_FUA);
  }
  follow_the_advice();
}

TEST_F(Repair, AScrubWithNoParityToSpareSaysThatItCheckedNothing) {
  do_without_checksums();
  for (const int slot : {0, 1, 2}) unplug(slot);
  EXPECT_SAYS(expect(1, {"scrub", "tank", "--wait"}), "1024 rows not checked");
  EXPECT_FALSE(gfraid({"status", "tank"}).says("no damage"));
}

TEST_F(Repair, DamageIsHealedThoughItsOldBytesCannotBeSaved) {
  do_without_checksums();
  configure("saved_blocks_directory = \"/dev/null/saved\"");
  for (const int slot : {0, 1, 2}) {
    overwrite(disks_[slot], kDamageOffset + slot * kBlockBytes, "wrong");
  }
  start();
  EXPECT_SAYS(expect(1, {"scrub", "tank", "--wait"}), "saved_blocks_directory");
  EXPECT_SAYS(expect(0, {"status", "tank"}), "/dev/null");
  EXPECT_TRUE(serves_data());
}

TEST_F(Repair, AMemberThatWasCutShortIsRebuiltInFull) {
  const uintmax_t size_bytes = fs::file_size(disks_[0]);
  const auto cut_short = [&](int slot) { fs::resize_file(disks_[slot], 5 * kMiB); };
  start();
  expect(0, {"fail", "tank", "0"});
  cut_short(1);
  EXPECT_TRUE(serves_data());
  stop();
  cut_short(0);
  cut_short(2);
  start();
  stop();

  for (const int slot : {0, 1, 2}) fs::resize_file(disks_[slot], size_bytes);
  start();
  follow_the_advice();
}

TEST_F(Repair, SparesAndFormerMembersInOtherUseAreLeftAlone) {
  start();
  const std::string spare = new_disk();
  expect(0, {"add", "tank", spare});
  stop();
  // One partition, from 1 MiB on. Its table spares the labels.
  const auto partition = [](const std::string& disk) {
    overwrite(disk, 0, std::string(kSectorBytes, 0));
    overwrite(disk, 450, std::string("\x83\0\0\0\0\x08\0\0\0\x20", 10));
    overwrite(disk, 510, "\x55\xaa");
  };
  partition(spare);
  unplug(0);
  start();
  EXPECT_EQ(status().map(), "[_UUUUU]");
  EXPECT_FALSE(status().task);
  stop();

  plug_in(0);
  partition(disks_[0]);
  const Words before = snapshot({spare, disks_[0]});
  EXPECT_SAYS(expect(0, {"start", "tank"}), "degraded [_UUUUU]");
  EXPECT_SAYS(expect(1, {"status", "tank"}), "it now holds a dos partition table");
  expect(0, {"stop", "tank"});
  const FileDescriptor user(open(disks_[0].c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_EQ(flock(user.get(), LOCK_EX), 0);
  start();
  EXPECT_TRUE(serves_data());
  stop();
  EXPECT_SAYS(expect(0, {"destroy", "tank", "--force"}), "left alone");
  EXPECT_TRUE(snapshot({spare, disks_[0]}) == before);
}

TEST_F(Repair, ARefusedCommandErasesNothingEvenWithForce) {
  start();
  expect(0, {"pause", "tank"});
  const std::string spare = new_disk();
  expect(0, {"replace", "tank", "1", new_disk()});
  expect(0, {"add-parity", "tank", new_disk()});
  expect(0, {"add", "tank", spare});
  const std::string used = make_disk("used");
  ASSERT_EQ(run({"mkfs.ext4", "-q", used}).status, 0);
  const Words before = snapshot({used});
  Words too_many{"add", "tank"};
  for (int i = 0; i < 120; ++i) too_many.push_back(make_disk("more" + std::to_string(i)));
  for (const auto& [command, complaint] :
       std::vector<std::pair<Words, std::string>>{{{"replace", "tank", "1"}, "being rebuilt"},
                                                  {{"replace", "tank", spare}, "is a spare"},
                                                  {{"add-parity", "tank"}, "not complete"},
                                                  {too_many, "can have 128"}}) {
    EXPECT_SAYS(expect(2, command + Words{used, "--force"}), complaint);
    EXPECT_TRUE(snapshot({used}) == before) << complaint;
  }
}

TEST_F(Repair, NewMembersPassTheSameChecksAsAtCreation) {
  start();
  expect(0, {"fail", "tank", "0"});
  const std::string used = make_disk("used");
  const std::string small = make_disk("small", 4 * kMiB);
  for (const std::string& disk : {used, small}) ASSERT_EQ(run({"mkfs.ext4", "-q", disk}).status, 0);
  const Words before = snapshot({used, small});
  for (const Words& command : {Words{"add", "tank"}, Words{"rebuild", "tank"},
                               Words{"replace", "tank", "1"}, Words{"add-parity", "tank"}}) {
    EXPECT_SAYS(expect(2, command + Words{used}), "holds ext4");
    EXPECT_SAYS(expect(2, command + Words{small, "--force"}), "too small");
    EXPECT_SAYS(expect(2, command + Words{disks_[2], "--force"}), "in use");
  }
  EXPECT_SAYS(expect(2, {"fail", "tank", "17"}), "has no member 17");
  EXPECT_TRUE(snapshot({used, small}) == before);

  expect(0, {"rebuild", "tank", used, "--force", "--wait"});
  EXPECT_FALSE(run({"wipefs", used}).says("ext4"));
  expect_whole();
}

TEST_F(Repair, AFormerMemberThatNowHoldsAFileSystemNeedsForce) {
  start();
  // The dedicated parity has no md superblock, and mkfs leaves its label alone.
  expect(0, {"fail", "tank", "5"});
  expect(0, {"remove", "tank", "5"});
  ASSERT_EQ(
      run({"mkfs.ext4", "-qF", "-b1024", "-Enodiscard", "-Lphotos", disks_[5], "200K"}).status, 0);
  ASSERT_TRUE(expect(0, {"examine", disks_[5]}).says("2 of 2 copies intact"));
  const std::string before = contents_of(disks_[5]);
  EXPECT_SAYS(expect(2, {"add", "tank", disks_[5]}), "holds ext4 \"photos\"");
  EXPECT_TRUE(contents_of(disks_[5]) == before);

  expect(0, {"add", "tank", disks_[5], "--force", "--wait"});
  EXPECT_FALSE(run({"wipefs", disks_[5]}).says("ext4"));
  expect_whole();
}

TEST_F(Repair, AFormerMemberThatWasPartitionedIsLeftAlone) {
  expect(0, {"fail", "tank", "0"});
  // One Linux partition, from sector 2048. The md superblock and the labels survive it.
  overwrite(disks_[0], 446, std::string("\0\0\0\0\x83\0\0\0\0\x08\0\0\0\x08\0\0", 16));
  overwrite(disks_[0], 510, "\x55\xaa");
  const std::string before = contents_of(disks_[0]);
  EXPECT_SAYS(expect(2, {"add", "tank", disks_[0]}), "holds a dos partition table");
  EXPECT_TRUE(contents_of(disks_[0]) == before);
}

TEST_F(Repair, CommandsRunTheEngineThemselvesWithNoDaemon) {
  fs::remove(disks_[0]);
  fs::remove(disks_[4]);
  EXPECT_SAYS(expect(1, {"rebuild", "tank"}), "NEW-DEVICE");
  expect(0, {"rebuild", "tank", new_disk(), new_disk()});
  expect(0, {"fail", "tank", "1"});
  expect(0, {"add", "tank", disks_[1]});
  expect(0, {"replace", "tank", "2", new_disk()});
  EXPECT_SAYS(expect(0, {"scrub", "tank"}), "no damage");
  EXPECT_SAYS(expect(2, {"pause", "tank"}), "not running");
  EXPECT_EQ(status().state, "stopped");
  start();
  expect_whole();
}

TEST_F(Repair, ProgressIsPlainInAPipeAndABarOnATerminal) {
  configure("task_rate_limit = \"8M\"");
  start();
  const Outcome piped = expect(0, {"scrub", "tank", "--wait"});
  EXPECT_SAYS(piped, "of 4 MiB on each member");
  EXPECT_EQ(piped.err.find_first_of("\r\x1b"), std::string::npos);
  EXPECT_SAYS(run({"script", "-qec", "gfraid scrub tank --wait", "/dev/null"}), "\r\x1b[K[");
}

TEST_F(Repair, ScrubNamesTheLyingMemberAndSavesItsBytes) {
  do_without_checksums();
  corrupt(2);
  start();
  EXPECT_SAYS(expect(1, {"scrub", "tank", "--wait"}), "slot 2, " + disks_[2] + ": 1 block");
  const Report report = status();
  EXPECT_EQ(report.members[2].corrupt_blocks, 1U);
  EXPECT_TRUE(contents_of(report.scrub.last_saved_block).starts_with("silent corruption"));
  EXPECT_SAYS(
      expect(0, {"status", "tank", "--prometheus"}),
      "# TYPE gfraid_scrub_healed_blocks gauge\ngfraid_scrub_healed_blocks{array=\"tank\"} 1\n");
  EXPECT_SAYS(expect(0, {"scrub", "tank", "--wait", "--json"}), "\"damaged_blocks\": 0");
  expect_whole();
}

}  // namespace
}  // namespace gfraid::test
