// The commands that show what an array does, and the ways in which its daemon is found.

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <nlohmann/json.hpp>

#include "cli/fixture.h"

namespace gfraid::test {
namespace {

class Watching : public CliTest {
 protected:
  nlohmann::json json_from(const Words& command, int status = 0) const {
    return nlohmann::json::parse(expect(status, command + Words{"--json"}).out);
  }

  std::string history() const {
    std::string events;
    for (const auto& event : json_from({"events", "tank"}))
      events += event["event"].get<std::string>() + " ";
    return events;
  }
};

TEST_F(Watching, IostatShowsEachMembersRatesAndLatencies) {
  create_filled(2, 1);
  start();
  auto rates = std::async([this] { return json_from({"iostat", "tank"}); });
  while (rates.wait_for(std::chrono::seconds(0)) != std::future_status::ready) client().fill(2);
  const nlohmann::json busy = rates.get();
  ASSERT_EQ(busy["members"].size(), 3);
  EXPECT_GT(busy["members"][2]["written_bytes_per_second"], 0);
  EXPECT_GT(busy["members"][2]["write_latency_ms"], 0);
  EXPECT_EQ(busy["gpu_share"], 0);
  EXPECT_EQ(
      std::ranges::count(expect(0, {"iostat", "tank", "0.1", "--count", "3", "--json"}).out, '\n'),
      3);
  EXPECT_SAYS(expect(0, {"iostat", "tank", "0.1", "--count", "1"}), disks_[2]);
}

TEST_F(Watching, TheHistoryOutlivesRestartsAndATornLineAndTellsACrashFromAStop) {
  create_filled(2, 1);
  EXPECT_EQ(status().stopped_cleanly, true);
  start();
  EXPECT_EQ(status().stopped_cleanly, std::nullopt);
  expect(0, {"fail", "tank", "1"});
  wait_until("it is on record", [&] { return history().ends_with("command "); });
  end_daemon(SIGKILL);
  wait_until("it is dead", [&] { return status().state == "stopped"; });
  fs::remove_all(path("run"));
  EXPECT_EQ(status().stopped_cleanly, false);
  EXPECT_EQ(status().can_start, true);

  put_file(path("config/tank.events"),
           contents_of(path("config/tank.events")) + "\n{\"event\": \"to");
  start();
  stop();
  EXPECT_EQ(history(),
            "started stopped started member_failed degraded command degraded started stopped ");
  EXPECT_SAYS(expect(0, {"events"}), "fail 1");
  EXPECT_EQ(status().stopped_cleanly, true);
  fs::remove(disks_[0]);
  EXPECT_EQ(status().can_start, false);
  expect(2, {"events", "nobody"});
}

TEST_F(Watching, StatusListsTheClientsAndStopSaysWhomItCutOff) {
  create(2, 1);
  expect(0, {"start", "tank"});
  const NbdClient connection = client();
  const std::string self = fmt::format("nbd cli_test (pid {})", ::getpid());
  EXPECT_SAYS(expect(0, {"status", "tank"}), self);
  EXPECT_EQ(status().members[0].size_bytes, 8 * kMiB);
  EXPECT_SAYS(expect(0, {"stop", "tank"}), "cut off: " + self);
}

TEST_F(Watching, TheTimeOfTheLastScrubStaysWhileTheNextRunsAndIfThatIsCancelled) {
  create_filled(2, 1);
  start();
  expect(0, {"scrub", "tank", "--wait"});
  const int64_t finished = status().scrub.finished_unix_time;
  expect(0, {"limit", "tank", "64K"});
  auto next = std::async([this] { return gfraid({"scrub", "tank", "--wait"}); });
  wait_until("it runs", [&] { return status().scrub.state == "healing"; });
  EXPECT_SAYS(
      expect(0, {"status", "--prometheus"}),
      fmt::format("gfraid_scrub_finished_timestamp_seconds{{array=\"tank\"}} {}\n", finished));
  expect(0, {"cancel", "tank"});
  EXPECT_SAYS(next.get(), "did not finish");
  EXPECT_GT(finished, 0);
  EXPECT_EQ(status().scrub.finished_unix_time, finished);
}

TEST_F(Watching, AnArrayThatHasLostItsConfigIsShownAndGetsItBack) {
  create_filled(2, 1);
  configure("io_deadline_seconds = 7");
  start();
  fs::remove(config_path());
  EXPECT_SAYS(expect(1, {"status"}), "gfraid import " + disks_[0]);
  expect(0, {"import", disks_[0]});
  expect(0, {"status"});
  stop();
  EXPECT_EQ(expect(0, {"get", "tank", "io_deadline_seconds"}).out, "7\n");
  start();
  EXPECT_TRUE(serves_data());
}

TEST_F(Watching, ADaemonThatHasLostItsRunFolderIsFoundReloadedAndStopped) {
  create_filled(2, 1);
  expect(0, {"start", "tank"});
  fs::remove_all(path("run"));
  EXPECT_SAYS(expect(0, {"status"}), "gfraid reload tank");
  EXPECT_SAYS(run({"gfraidd", "tank"}), "already running");
  expect(0, {"reload", "tank"});
  EXPECT_TRUE(serves_data());

  fs::remove_all(path("run"));
  fs::rename(config_path(), path("kept"));
  EXPECT_SAYS(expect(1, {"status"}), "tank: healthy");
  EXPECT_SAYS(expect(0, {"stop", "tank"}), "has stopped");
  EXPECT_TRUE(dumps_data(disks_));
}

TEST_F(Watching, SetChecksBeforeItWritesAndGetShowsWhatIsInForce) {
  create(2, 1);
  const std::string before = contents_of(config_path());
  for (const char* wrong : {"cache_size=2M", "shards=0", "verify=maybe", "flsh=log", "flush",
                            "uuid=1", "alert_program=nothing", "nbd_socket_group=no such group"}) {
    EXPECT_SAYS(expect(2, {"set", "tank", "log_level=debug", wrong}), "nothing was changed");
  }
  EXPECT_EQ(contents_of(config_path()), before);

  expect(0, {"start", "tank"});
  EXPECT_SAYS(expect(2, {"set", "tank", "cache_size=2M"}), "its config is as it was");
  EXPECT_EQ(contents_of(config_path()), before);
  expect(0, {"set", "tank", "flush=log", "verify=true", "shards=1", "cache_size=\"96 MiB\"",
             "spare_group=a\"b"});
  EXPECT_EQ(status().flush, "log");
  configure("stall_timeout_seconds = 5");
  const nlohmann::json values = json_from({"get", "tank"});
  EXPECT_EQ(values["verify"], true);
  EXPECT_EQ(values["shards"], 1);
  EXPECT_EQ(values["cache_size"], "96 MiB");
  EXPECT_EQ(values["spare_group"], "a\"b");
  EXPECT_EQ(values["stall_timeout_seconds"], 600);
  expect(0, {"set", "tank", "flush="});
  EXPECT_EQ(expect(0, {"get", "tank", "flush"}).out, "auto\n");
}

TEST_F(Watching, TheNbdSocketAloneIsGivenToAGroupAndTakenBack) {
  create(2, 1);
  const gid_t group = ::geteuid() == 0 ? 4242 : ::getegid();
  const auto access_to = [](const std::string& path) {
    struct stat status{};
    EXPECT_EQ(::stat(path.c_str(), &status), 0);
    return std::pair(status.st_mode & 0777, status.st_gid);
  };
  configure(fmt::format("nbd_socket_group = {}", group));
  expect(0, {"start", "tank"});
  expect(0, {"reload", "tank"});
  EXPECT_EQ(access_to(nbd_socket()), std::pair(0660U, group));
  EXPECT_EQ(access_to(path("run/tank")), std::pair(0710U, group));
  EXPECT_EQ(access_to(control_socket()).first, 0600);
  expect(0, {"set", "tank", "nbd_socket_group="});
  EXPECT_EQ(access_to(nbd_socket()).first, 0600);
  EXPECT_EQ(access_to(path("run/tank")).first, 0700);
}

}  // namespace
}  // namespace gfraid::test
