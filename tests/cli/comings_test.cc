// Disks that come and go, by themselves or by mistake.

#include <csignal>
#include <nlohmann/json.hpp>

#include "cli/fixture.h"

namespace gfraid::test {
namespace {

class Comings : public CliTest {
 protected:
  // A deleted file is a disk that has vanished. Returns what it held.
  std::string pull(int slot) const {
    std::string contents = contents_of(disks_[slot]);
    fs::remove(disks_[slot]);
    wait_until("it is dropped", [&] {
      return status().members[slot].path != disks_[slot] || status().members[slot].is_gone();
    });
    return contents;
  }

  void expect_health() const {
    expect(0, {"wait", "tank"});
    EXPECT_EQ(status().state, "healthy");
    EXPECT_TRUE(serves_data());
  }

  // 4+2, in which the admin has failed slot 0, and slots 1 and 2 have died.
  void have_a_bad_night(const std::function<void()>& meanwhile) {
    create_filled(4, 2);
    start();
    expect(0, {"fail", "tank", "0"});
    meanwhile();
    fs::remove(disks_[1]);
    fs::remove(disks_[2]);
    wait_until("it has failed", [&] { return status().state == "failed"; });
    end_daemon(SIGTERM);
    disks_.erase(disks_.begin() + 1, disks_.begin() + 3);
    EXPECT_SAYS(expect(2, {"start", "tank"}), "gfraid start tank --force");
  }

  void rebuild_both(int status) const {
    expect(status, {"rebuild", "tank", make_disk("new1"), make_disk("new2"), "--wait"});
  }
};

TEST_F(Comings, AMemberThatReturnsIsTakenBackUntilItHasLeftTooOften) {
  create_filled(2, 1);
  start();
  for (int time = 0; time < 3; ++time) {
    put_file(disks_[1], pull(1));
    EXPECT_SAYS(expect(0, {"plug", disks_[1]}), "is back in tank");
    expect_health();
  }
  expect(0, {"reload", "tank"});
  put_file(disks_[1], pull(1));
  EXPECT_SAYS(expect(0, {"plug", disks_[1]}), "is left out");
  wait_until("the admin is told",
             [&] { return gfraid({"events"}).says("gfraid add tank " + disks_[1]); });
  expect(0, {"add", "tank", disks_[1]});
  expect_health();
}

TEST_F(Comings, NothingElseIsTakenUnasked) {
  create_filled(2, 2);
  const std::string old_copy = contents_of(disks_[1]);
  EXPECT_SAYS(expect(0, {"plug", disks_[1]}), "which is stopped");
  start();
  expect(0, {"fail", "tank", "0"});
  pull(1);
  put_file(disks_[1], old_copy);
  const Words before = snapshot({disks_[0], disks_[1]});
  for (const int slot : {0, 1}) EXPECT_SAYS(expect(0, {"plug", disks_[slot]}), "is left out");
  EXPECT_TRUE(snapshot({disks_[0], disks_[1]}) == before);
  EXPECT_SAYS(expect(0, {"plug", make_disk("blank")}), "no member");
}

TEST_F(Comings, AnArrayThatCouldNotStartDoesSoOnceItsDisksAreThere) {
  create_filled(2, 1);
  const Words contents = snapshot(disks_);
  for (const std::string& disk : disks_) fs::remove(disk);
  expect(2, {"start", "tank"});
  put_file(disks_[0], contents[0]);
  EXPECT_SAYS(expect(0, {"plug", disks_[0]}), "still has too few");
  for (const int slot : {1, 2}) {
    put_file(disks_[slot], contents[slot]);
    expect(0, {"plug", disks_[slot]});
  }
  expect_health();
}

TEST_F(Comings, NoOtherFailedStartIsTriedAgainUnasked) {
  create_filled(2, 1);
  const Words contents = snapshot(disks_);
  for (const int slot : {0, 1}) fs::remove(disks_[slot]);
  expect(2, {"start", "tank", "--read-only"});
  for (const int slot : {0, 1}) put_file(disks_[slot], contents[slot]);
  EXPECT_SAYS(expect(0, {"plug", disks_[0]}), "which is stopped");

  expect(0, {"set", "tank", "backend=gpu", "gpu=99"});
  expect(2, {"start", "tank"});
  EXPECT_SAYS(expect(0, {"plug", disks_[0]}), "which is stopped");
}

TEST_F(Comings, AnArrayTakesASpareThatFitsFromItsGroupAndFromNoOther) {
  create_filled(2, 1);
  configure("spare_group = \"shelf\"");
  for (const std::string name : {"lender", "stranger"}) {
    expect(0, {"create", name, "--parity", "1", make_disk(name + "0", 5 * kMiB),
               make_disk(name + "1", 5 * kMiB), make_disk(name + "2", 5 * kMiB)});
    expect(0, {"set", name, "frontend=nbd", "backend=cpu",
               name == "lender" ? "spare_group=shelf" : "spare_group=other"});
    expect(0, {"start", name});
    expect(0, {"add", name, make_disk(name + "-small", 5 * kMiB),
               make_disk(name + "-spare", name == "lender" ? 9 * kMiB : 8 * kMiB)});
  }
  start();
  pull(1);
  wait_until("it is healthy", [&] { return status().state == "healthy"; });
  EXPECT_EQ(status().members[1].path, path("lender-spare"));
  EXPECT_TRUE(serves_data());
  EXPECT_SAYS(expect(0, {"status", "lender"}), "lender-small");
  EXPECT_SAYS(expect(0, {"status", "stranger"}), "stranger-spare");
  for (const char* name : {"lender", "stranger"}) expect(0, {"stop", name});
}

TEST_F(Comings, BlkidKnowsEveryMemberUntilItIsErased) {
  create_filled(2, 3);
  disks_.push_back(make_disk("spare"));
  expect(0, {"add", "tank", disks_.back()});
  const auto expect_all_known = [&](const std::string& name) {
    for (const std::string& disk : disks_)
      EXPECT_SAYS(run({"blkid", "-p", disk}), "LABEL=\"gfraid:" + name);
  };
  expect_all_known("tank");
  expect(0, {"reshape", "tank", "--layout", "rotating"});
  expect_all_known("tank");
  EXPECT_SAYS(run({"wipefs", disks_[4]}), "linux_raid_member");

  EXPECT_SAYS(expect(2, {"erase", disks_[5], disks_[0]}), "gfraid remove tank");
  EXPECT_SAYS(expect(2, {"erase", disks_[0]}), "gfraid destroy tank");
  expect(0, {"remove", "tank", disks_[5]});
  expect(0, {"fail", "tank", "0"});
  EXPECT_SAYS(expect(2, {"erase", disks_[0]}), "last resort");
  expect(0, {"rebuild", "tank", make_disk("new"), "--wait"});
  start();
  EXPECT_SAYS(expect(2, {"erase", disks_[1], "--force"}), "in use");
  expect(0, {"erase", disks_[0], disks_[5]});
  for (const int slot : {0, 5}) EXPECT_EQ(run({"wipefs", disks_[slot]}).out, "");
  EXPECT_SAYS(expect(0, {"erase", disks_[0]}), "has no mark");
  expect_health();
}

TEST_F(Comings, ARenamedArrayKeepsItsDataItsHistoryAndItsNameElsewhere) {
  create_filled(2, 3);
  start();
  EXPECT_SAYS(expect(2, {"rename", "tank", "pool"}), "gfraid stop tank");
  stop();
  expect(64, {"rename", "tank", "no/name"});
  expect(0, {"rename", "tank", "pool"});
  expect(2, {"status", "tank"});
  EXPECT_SAYS(expect(0, {"events", "pool"}), "stopped");
  for (const int slot : {0, 4}) EXPECT_SAYS(run({"blkid", "-p", disks_[slot]}), "gfraid:pool");
  fs::remove(path("config/pool.toml"));
  EXPECT_SAYS(expect(0, Words{"import"} + disks_), "Imported pool");
  expect(0, {"rename", "pool", "tank"});
  start({"--frontend", "nbd", "--backend", "cpu"});
  expect_health();
}

TEST_F(Comings, ADryRunShowsTheSizeTheWasteAndTheLayoutAndWritesNothing) {
  disks_ = {make_disk("a", 80 * kMiB), make_disk("b", 80 * kMiB), make_disk("stick")};
  const Words command = Words{"create", "tank", "--parity", "1"} + disks_;
  const Outcome plan = expect(0, command + Words{"--dry-run"});
  EXPECT_SAYS(plan, "that is 8388608 bytes");
  EXPECT_SAYS(plan, "as a RAID 5");
  EXPECT_SAYS(plan, "144 MiB stay unused, because the smallest, " + disks_[2]);
  EXPECT_FALSE(fs::exists(path("config")));
  EXPECT_TRUE(contents_of(disks_[2]) == std::string(8 * kMiB, 0));
  EXPECT_SAYS(expect(0, command), "144 MiB stay unused");
  expect(0, {"replace", "tank", "2", make_disk("c", 80 * kMiB)});
  expect(0, {"grow", "tank"});
  EXPECT_GT(status().size_bytes, 144 * kMiB);
}

TEST_F(Comings, TheWrongDiskFailedAndTwoDeadCostNothingOnAnIdleArray) {
  have_a_bad_night([] {});
  EXPECT_TRUE(dumps_data(disks_));
  EXPECT_SAYS(expect(0, {"start", "tank", "--force"}), "has missed no write");
  rebuild_both(0);
  expect_health();
  expect(0, {"scrub", "tank", "--wait"});
}

TEST_F(Comings, WritesAfterThatMistakeCostJustTheirRegions) {
  const Range region{8 * kMiB, 12 * kMiB};
  have_a_bad_night([&] {
    data_.replace(region.begin, kMiB, random_bytes(kMiB, 5));
    client().write(region.begin, data_.substr(region.begin, kMiB));
    client().flush();
  });
  const std::string dumped = expect(1, Words{"dump"} + disks_).out;
  expect(0, {"start", "tank", "--force"});
  const std::string list = expect(1, {"damage", "tank", "--json"}).out;
  std::string expected = data_;
  for (const auto& range : nlohmann::json::parse(list)) {
    const size_t offset = range["offset"];
    const size_t length = range["length"];
    EXPECT_TRUE(region.contains(offset) && length <= region.end - offset) << range;
    if (range["kind"] == "lost") expected.replace(offset, length, length, '\0');
  }
  EXPECT_TRUE(dumped == expected);

  rebuild_both(1);
  EXPECT_EQ(expect(1, {"damage", "tank", "--json"}).out, list);
  client().write(region.begin, data_.substr(region.begin, region.size()));
  client().flush();
  expect(0, {"damage", "tank"});
  expect_health();
}

}  // namespace
}  // namespace gfraid::test
