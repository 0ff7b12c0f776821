// What the alert program hears from the real programs, and what `status` says of a failed start.

#include <algorithm>
#include <csignal>

#include "base/files.h"
#include "cli/fixture.h"

namespace gfraid::test {
namespace {

class Alerting : public CliTest {
 protected:
  void set_alert_program(const std::string& script) const {
    put_file(path("my alert"), "#!/bin/sh\n" + script + "\n");
    fs::permissions(path("my alert"), fs::perms::owner_all);
  }

  // The program fails for as long as the file "offline" exists.
  void create_with_listener() {
    disks_ = create(2, 1);
    configure("alert_program = \"../my alert\"");
    put_file(path("heard"), "");
    set_alert_program("cd " + path("") +
                      " && [ ! -e offline ] && echo \"$GFRAID_EVENT $GFRAID_MESSAGE\" >>heard");
  }

  Outcome heard() const { return {.out = contents_of(path("heard"))}; }

  void move_away(const Words& disks) const {
    fs::create_directory(path("away"));
    for (const fs::path disk : disks) fs::rename(disk, path("away") / disk.filename());
  }

  void bring_back() const {
    for (const fs::path& disk : list_directory(path("away"))) {
      fs::rename(disk, path(disk.filename()));
    }
  }

  void await_a_failed_try() const {
    wait_until("a try fails", [this] { return gfraid({"status"}).says("could not be sent yet"); });
  }
};

TEST_F(Alerting, AlertsCarryTheirDetailsInTheEnvironment) {
  disks_ = create(2, 1);
  EXPECT_SAYS(expect(2, {"test-alert", "tank"}), "no alert_program");
  configure("alert_program = \"../my alert\"");
  set_alert_program("exit 7");
  EXPECT_SAYS(expect(2, {"test-alert", "tank"}), "status 7");

  set_alert_program("echo \"$# $GFRAID_ARRAY $GFRAID_EVENT $GFRAID_SLOT $GFRAID_DEVICE\" >>" +
                    path("heard"));
  start();
  expect(0, {"test-alert", "tank"});
  expect(0, {"fail", "tank", "1"});
  stop();
  start();
  expect(0, {"rebuild", "tank", make_disk("new"), "--wait"});
  stop();
  const std::string heard = contents_of(path("heard"));
  EXPECT_NE(heard.find("degraded"), heard.rfind("degraded")) << "not repeated at the start";
  for (const std::string& line :
       Words{"test", "member_failed 1 " + disks_[1], "degraded", "rebuild_done"}) {
    EXPECT_NE(heard.find("0 tank " + line), std::string::npos) << heard;
  }
}

TEST_F(Alerting, AnAlertHasAnOddPathAsTextForPeopleAndAsItIsForPrograms) {
  const std::string odd = make_disk("new\nline\x1b[2J");
  expect(0, {"create", "tank", "--parity", "1", odd, make_disk("b"), make_disk("c")});
  configure("alert_program = \"../my alert\"");
  set_alert_program("printf '%s <%s>' \"$GFRAID_MESSAGE\" \"$GFRAID_DEVICE\" >>" + path("heard"));
  expect(0, {"fail", "tank", "0"});
  const Outcome heard = run({"cat", "heard"});
  EXPECT_SAYS(heard, R"(new\x0aline\x1b[2J) is out)");
  EXPECT_SAYS(heard, "<" + odd + ">");
}

TEST_F(Alerting, AnAlertProgramThatHangsHoldsNothingUp) {
  create(2, 1);
  configure("alert_program = \"../my alert\"");
  set_alert_program("exec sleep 1000");
  start();
  expect(0, {"fail", "tank", "1"});
  data_ = client().fill(1);
  EXPECT_TRUE(serves_data());
  expect(0, {"stop", "tank"});
  EXPECT_SAYS(end_daemon(0), "was killed");
}

TEST_F(Alerting, AnAlertThatFailsIsShownAndTriedAgain) {
  create_with_listener();
  put_file(path("offline"), "");
  start();
  expect(0, {"fail", "tank", "1"});
  await_a_failed_try();
  fs::remove(path("offline"));
  wait_until("none is left", [this] { return !fs::exists(path("config/tank.alerts")); });
  EXPECT_SAYS(heard(), "member_failed");
  EXPECT_FALSE(expect(1, {"status", "tank"}).says("could not be sent"));
}

TEST_F(Alerting, AnAlertOutlastsAKillAndAReboot) {
  create_with_listener();
  put_file(path("offline"), "");
  start();
  expect(0, {"fail", "tank", "1"});
  await_a_failed_try();
  end_daemon(SIGKILL);
  wait_until("the daemon is gone", [this] { return status().state == "stopped"; });
  fs::remove_all(path("run"));
  fs::remove(path("offline"));
  start();
  stop();
  EXPECT_SAYS(heard(), "member_failed");
}

TEST_F(Alerting, AStartThatFailsIsToldWhateverTheCause) {
  create_with_listener();
  const std::string config = contents_of(config_path());
  const std::map<std::string, std::function<void()>> causes = {
      {"no member of tank", [this] { move_away(disks_); }},
      {"members", [this] { move_away({disks_[0], disks_[1]}); }},
      {"cache", [this] { configure("cache_size = \"1 MiB\""); }},
      {"not a socket", [this] { put_file(nbd_socket(), ""); }}};
  for (const auto& [reason, cause] : causes) {
    put_file(path("heard"), "");
    cause();
    expect(2, {"start", "tank"});
    EXPECT_SAYS(heard(), "start_failed tank did not start: ");
    EXPECT_SAYS(heard(), reason);
    EXPECT_SAYS(expect(2, {"status", "tank"}), "its last start failed: ");
    bring_back();
    put_file(config_path(), config);
    fs::remove(nbd_socket());
  }
}

TEST_F(Alerting, AnArrayThatCouldNotStartIsFailedUntilItStartsOrIsStopped) {
  create_with_listener();
  for (const Words& commands : {Words{"stop"}, Words{"start", "stop"}}) {
    move_away({disks_[0], disks_[1]});
    expect(2, {"start", "tank"});
    bring_back();
    EXPECT_EQ(status().state, "failed");
    EXPECT_SAYS(expect(2, {"status", "tank"}), "gfraid start tank");
    for (const std::string& command : commands) expect(0, {command, "tank"});
    expect(3, {"status", "tank"});
  }
}

TEST_F(Alerting, AMistypedNameOrASecondDaemonIsNoFailedStart) {
  create_with_listener();
  EXPECT_EQ(run({"gfraidd", "tnak"}).status, 2);
  EXPECT_FALSE(fs::exists(path("run/tnak")));
  start();
  EXPECT_EQ(run({"gfraidd", "tank"}).status, 2);
  stop();
  expect(3, {"status", "tank"});
  EXPECT_EQ(heard().out, "");
}

TEST_F(Alerting, AFailedStartIsToldOnceThatIsPossibleWithNoDaemon) {
  create_with_listener();
  put_file(path("offline"), "");
  move_away(disks_);
  for (int boot = 0; boot < 2; ++boot) {
    expect(2, {"start", "tank"});
    EXPECT_SAYS(run({"gfraidd", "--send-alerts"}), "will be tried again");
    fs::remove_all(path("run"));
  }
  fs::remove(path("offline"));
  for (int round = 0; round < 2; ++round) EXPECT_EQ(run({"gfraidd", "--send-alerts"}).status, 0);
  EXPECT_SAYS(heard(), "start_failed");
  EXPECT_EQ(std::ranges::count(heard().out, '\n'), 1) << heard();
}

TEST_F(Alerting, ANewArrayInheritsNoTroubleFromOneOfItsName) {
  create_with_listener();
  put_file(path("offline"), "");
  move_away({disks_[0], disks_[1]});
  expect(2, {"start", "tank"});
  expect(0, {"destroy", "tank", "--force"});
  create(2, 1);
  EXPECT_FALSE(expect(3, {"status", "tank"}).says("alert"));
}

TEST_F(Alerting, TheDaemonWantsANameOrSendAlertsButNotBoth) {
  EXPECT_SAYS(run({"gfraidd"}), "NAME is required");
  EXPECT_EQ(run({"gfraidd", "tank", "--send-alerts"}).status, 64);
}

}  // namespace
}  // namespace gfraid::test
