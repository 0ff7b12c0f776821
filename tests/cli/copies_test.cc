// Older members of an array, offered to the host that has run newer ones.

#include "cli/fixture.h"

namespace gfraid::test {
namespace {

class Copies : public CliTest {
 protected:
  // Leaves `old_disks_` with the first data, and the members with the second.
  void SetUp() override {
    create_filled(2, 2);
    fs::create_directory(path("backup"));
    for (const std::string& disk : disks_) {
      fs::copy(disk, old_disks_.emplace_back(path("backup") / fs::path(disk).filename()));
    }
    start();
    old_data_ = std::exchange(data_, client().fill(2));
    stop();
  }

  void restore_the_backup() const {
    for (size_t i = 0; i < disks_.size(); ++i) fs::rename(old_disks_[i], disks_[i]);
  }
  std::string mark_file() const { return path("config/tank.mark"); }

  Words old_disks_;
  std::string old_data_;
};

TEST_F(Copies, AreImportedAndStartedOnlyByForce) {
  const std::string config = contents_of(config_path());
  EXPECT_SAYS(expect(2, Words{"import"} + old_disks_), "older than the members");
  EXPECT_EQ(contents_of(config_path()), config);

  expect(0, Words{"import", "--force"} + old_disks_);
  EXPECT_SAYS(expect(3, {"status", "tank"}), "newer members");
  EXPECT_SAYS(expect(2, {"start", "tank"}), "--force");
  start({"--force"});
  stop();
  start();
  EXPECT_TRUE(client().read_all() == old_data_);
}

TEST_F(Copies, AreKnownByTheMembersThatAreStillThereIfTheHostRemembersNothing) {
  fs::remove(mark_file());
  EXPECT_SAYS(expect(2, Words{"import"} + old_disks_), "older than the members");
  expect(0, Words{"import"} + disks_);
}

TEST_F(Copies, AreRefusedEvenReadOnlyButCanBeDumped) {
  restore_the_backup();
  EXPECT_SAYS(expect(2, {"start", "tank", "--read-only"}), "old data");
  EXPECT_TRUE(expect(0, Words{"dump"} + disks_).out == old_data_);
}

TEST_F(Copies, AreImportedWithAWarningOnceTheConfigIsGone) {
  fs::remove(config_path());
  EXPECT_SAYS(expect(0, Words{"import"} + old_disks_), "older than the members");
  start({"--frontend", "nbd", "--backend", "cpu"});
  EXPECT_TRUE(client().read_all() == old_data_);
}

TEST_F(Copies, AMarkFileThatIsDamagedIsNamedAndOneThatCannotBeWrittenStopsNothing) {
  put_file(mark_file(), "nonsense");
  EXPECT_SAYS(expect(2, {"start", "tank"}), "rm " + mark_file());
  fs::remove(mark_file());
  start();
  fs::remove(mark_file());
  fs::create_directory(mark_file());
  expect(0, {"fail", "tank", "0"});
  EXPECT_TRUE(serves_data());
}

}  // namespace
}  // namespace gfraid::test
