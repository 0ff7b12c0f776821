// The programs that stand in for sendmail, wall and the admin's own only write to files.

#include "daemon/alerts.h"

#include <gtest/gtest.h>

#include <atomic>

#include "base/files.h"
#include "support/sandbox.h"

namespace gfraid::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class Delivery : public testing::Test {
 protected:
  Delivery() {
    install("program", "echo \"$GFRAID_EVENT\"");
    install("sendmail", "echo \"$*\"; cat");
    install("wall", "cat");
  }

  // What the script prints is what the program has `heard`.
  void install(const std::string& program, const std::string& script) const {
    put_file(root_ / program,
             fmt::format("#!/bin/sh\ncd {}\nexec >>{}.heard\n{}\n", root_ / "", program, script));
    fs::permissions(root_ / program, fs::perms::owner_all);
  }

  std::string heard(const std::string& program) const {
    const std::string path = root_ / (program + ".heard");
    return fs::exists(path) ? contents_of(path) : "";
  }

  void use_defaults() { recipients_.program.clear(); }

  // One life of a daemon.
  void run(const std::vector<Alert>& posted = {}) const {
    Alerts alerts(settings_);
    for (const Alert& alert : posted) alerts.post(alert);
    alerts.finish(10min);
  }

  std::map<std::string, Alert> unsent() const { return AlertSpool(settings_.spool_folders).load(); }

  const TempDir root_;
  Recipients recipients_{root_ / "program", DefaultRecipients{root_ / "sendmail", root_ / "wall"}};
  std::atomic<bool> is_ready_ = true;
  AlertSettings settings_{.array_name = "tank",
                          .recipients = [this] { return recipients_; },
                          .spool_folders = {root_ / "lasting", root_ / "fleeting"},
                          .is_machine_ready = [this] { return is_ready_.load(); },
                          .retry_delay = 1h};
};

TEST_F(Delivery, AProgramHearsEverythingInOrderAndInPlaceOfMailAndTerminals) {
  run({{"member_failed", "a"}, {"degraded", "b"}, {"rebuild_done", "c"}});
  EXPECT_EQ(heard("program"), "member_failed\ndegraded\nrebuild_done\n");
  EXPECT_EQ(heard("sendmail") + heard("wall"), "");
  EXPECT_FALSE(fs::exists(root_ / "lasting"));
}

TEST_F(Delivery, WithNoProgramRootGetsMailAndTheTerminalsALine) {
  use_defaults();
  run({{"member_failed", "x\nBcc: y\x1b[2J is out"}});
  const std::string text = R"(x\x0aBcc: y\x1b[2J is out)";
  EXPECT_EQ(heard("wall"), "gfraid: " + text + "\n");
  const std::string mail = heard("sendmail");
  EXPECT_TRUE(mail.starts_with("-i root\nTo: root\nSubject: gfraid tank on ")) << mail;
  EXPECT_NE(mail.find("\n\n" + text + "\n"), std::string::npos) << mail;
}

TEST_F(Delivery, NoLineOfAMailIsTooLongForItsServer) {
  use_defaults();
  install("sendmail", "wc -L");
  std::string ranges;
  for (int i = 0; i < 500; ++i) ranges += " 1048576-2097152";
  run({{"data_lost", ranges}});
  EXPECT_LT(std::stoi(heard("sendmail")), 998);
}

TEST_F(Delivery, PeopleAreSparedRoutineAndStormsButNoDeadDisk) {
  use_defaults();
  run({{"scrub_done", "1"},
       {"corruption_found", "2"},
       {"corruption_found", "3"},
       {"member_failed", "4"},
       {"member_failed", "5"}});
  EXPECT_EQ(heard("wall"), "gfraid: 2\ngfraid: 4\ngfraid: 5\n");
}

TEST_F(Delivery, MailThatFailsIsTriedAgainWithoutTheTerminals) {
  use_defaults();
  install("sendmail", "exit 75");
  run({{"degraded", "news"}});
  install("sendmail", "tail -n 3 | head -n 1");
  run();
  EXPECT_EQ(heard("sendmail"), "news\n");
  EXPECT_EQ(heard("wall"), "gfraid: news\n");
}

TEST_F(Delivery, NewsThatIsRepeatedDuringAFailedTryIsKeptOnce) {
  install("program", "exit 1");
  run({{"start_failed", "news"}});
  install("program", "echo trying; until [ -e posted ]; do sleep 0.01; done; exit 1");
  Alerts alerts(settings_);
  wait_until("the old alert is tried", [&] { return !heard("program").empty(); });
  alerts.post({"start_failed", "news"});
  wait_until("the new alert is stored", [&] { return unsent().size() == 2; });
  put_file(root_ / "posted", "");
  alerts.finish(10min);
  EXPECT_EQ(unsent().size(), 1);
}

TEST_F(Delivery, NeitherOfMailAndTerminalsNeedsTheOther) {
  use_defaults();
  install("wall", "exit 1");
  run({{"degraded", "first"}});
  EXPECT_NE(heard("sendmail").find("first"), std::string::npos);

  install("wall", "cat");
  fs::remove(root_ / "sendmail");
  run({{"degraded", "second"}});
  EXPECT_EQ(heard("wall"), "gfraid: second\n");
  EXPECT_TRUE(unsent().empty());
  EXPECT_NE(AlertSender("tank", recipients_).describe_success().find("No mail was sent"),
            std::string::npos);
}

TEST_F(Delivery, WithNoRecipientNothingIsKept) {
  recipients_ = {};
  run({{"degraded", "news"}});
  EXPECT_TRUE(list_directory(root_ / "lasting").empty());
  EXPECT_THROW(Alerts(settings_).send_test(), Error);
}

TEST_F(Delivery, NothingIsTriedBeforeTheMachineIsReady) {
  is_ready_ = false;
  run({{"member_failed", "at shutdown"}});
  Alerts alerts(settings_);
  alerts.post({"degraded", "at boot"});
  wait_until("both are kept", [this] { return unsent().size() == 2; });
  EXPECT_EQ(heard("program"), "");
  is_ready_ = true;
  wait_until("both are sent", [this] { return unsent().empty(); });
  EXPECT_EQ(heard("program"), "member_failed\ndegraded\n");
}

TEST_F(Delivery, AnAlertIsTriedUntilItArrivesAndThenNoMore) {
  settings_.retry_delay = 1ms;
  install("program", "echo try; [ $(wc -l <program.heard) = 4 ]");
  {
    Alerts alerts(settings_);
    alerts.post({"degraded", "news"});
    wait_until("the fourth try", [this] { return heard("program").size() == 16; });
  }
  run();
  EXPECT_EQ(heard("program"), "try\ntry\ntry\ntry\n");
}

TEST_F(Delivery, OneThatAlwaysFailsHoldsUpNoOtherAndIsGivenUpInTheEnd) {
  install("program", "[ $GFRAID_EVENT = degraded ] && echo sent");
  run({{.event = "scrub_done", .message = "a", .failed_tries = Alerts::kMaxTries - 2},
       {"degraded", "b"}});
  EXPECT_EQ(heard("program"), "sent\n");
  EXPECT_EQ(unsent().size(), 1U);
  run();
  EXPECT_TRUE(unsent().empty());
}

TEST_F(Delivery, AnAlertIsKeptEvenWhileTheProgramHangsOnAnother) {
  install("program", "echo hanging; exec sleep 1000");
  Alerts alerts(settings_);
  alerts.post({"member_failed", "a"});
  wait_until("it hangs", [this] { return !heard("program").empty(); });
  alerts.post({"degraded", "b"});
  wait_until("both are kept", [this] { return unsent().size() == 2; });
  alerts.finish(0s);
  EXPECT_EQ(heard("program"), "hanging\n");
  EXPECT_EQ(unsent().size(), 2U);
}

TEST_F(Delivery, ALateAlertHasEveryDetailAndSaysThatItIsLate) {
  is_ready_ = false;
  run({{"member_failed", " a\nb", 7, "/dev/\n\xff\n", 1'000'000'000}});
  is_ready_ = true;
  install("program",
          R"(printf '%s|' "$GFRAID_UNIX_TIME" "$GFRAID_SLOT" "$GFRAID_DEVICE" "$GFRAID_MESSAGE")");
  run();
  EXPECT_TRUE(heard("program").starts_with("1000000000|7|/dev/\n\xff\n| a\\x0ab (as of 2001-09-0"))
      << heard("program");
}

TEST_F(Delivery, TheSpoolKeepsTheNewestOfAStormAndOneOfARepeat) {
  is_ready_ = false;
  for (int life = 0; life < 3; ++life) {
    std::vector<Alert> storm = {{"degraded", "the\nsame"}};
    for (int i = 0; i < kMaxMembers; ++i) {
      storm.push_back({"corruption_found", fmt::format("{} {}", life, i)});
    }
    run(storm);
  }
  const std::map<std::string, Alert> alerts = unsent();
  ASSERT_EQ(alerts.size(), 1U + kMaxMembers);
  EXPECT_EQ(alerts.begin()->second.event, "degraded");
  EXPECT_EQ(std::next(alerts.begin())->second.message, "2 0");
}

TEST_F(Delivery, AFolderThatCannotBeWrittenLosesNoAlert) {
  put_file(root_ / "lasting", "");
  is_ready_ = false;
  run({{"member_failed", "kept elsewhere"}});
  is_ready_ = true;
  run();
  put_file(root_ / "fleeting", "");
  run({{"degraded", "not kept at all"}});
  EXPECT_EQ(heard("program"), "member_failed\ndegraded\n");
}

TEST_F(Delivery, WhatIsNotAnAlertIsPassedOver) {
  fs::create_directories(root_ / "lasting/folder");
  put_file(root_ / "lasting/empty", "");
  put_file(root_ / "lasting/short", "degraded\n1\n0\n");
  put_file(root_ / "lasting/.unfinished", "degraded\n1\n0\n-1\ntext\n");
  run({{"member_failed", "news"}});
  EXPECT_EQ(heard("program"), "member_failed\n");
}

}  // namespace
}  // namespace gfraid::test
