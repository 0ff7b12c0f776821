// Starting, stopping, finding members, and the control socket.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <csignal>

#include "cli/fixture.h"
#include "daemon/socket.h"
#include "format/md_superblock.h"
#include "format/wire.h"
#include "frontend/listener.h"

namespace gfraid::test {
namespace {

class Daemon : public CliTest {
 protected:
  std::string answer_to(const std::string& message) const {
    const FileDescriptor socket = connect_to_unix_socket(control_socket());
    send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL);
    std::array<char, 4096> reply{};
    return {reply.data(), static_cast<size_t>(std::max<ssize_t>(
                              read(socket.get(), reply.data(), reply.size()), 0))};
  }
};

TEST_F(Daemon, StartAndStopKeepUnflushedWritesAndReleaseTheMembers) {
  disks_ = create(2, 1);
  EXPECT_SAYS(expect(3, {"status", "tank"}), "gfraid start tank");
  expect(0, {"start", "tank"});
  data_ = random_bytes(client().size_bytes(), 1);
  client().write(0, data_);
  EXPECT_SAYS(expect(0, {"start", "tank"}), "running already");
  for (const std::string& socket : {nbd_socket(), control_socket(), path("run/tank")}) {
    EXPECT_EQ(fs::status(socket).permissions() & ~fs::perms::owner_all, fs::perms::none) << socket;
  }
  expect(0, {"stop", "tank"});
  EXPECT_FALSE(fs::exists(nbd_socket()) || fs::exists(control_socket()));
  EXPECT_TRUE(dumps_data(disks_));
  EXPECT_SAYS(expect(0, {"stop", "tank"}), "not running");
}

TEST_F(Daemon, ItStartsAgainAfterBeingKilled) {
  create(2, 1);
  start();
  data_ = client().fill(1);
  end_daemon(SIGKILL);
  expect(3, {"status", "tank"});
  start();
  EXPECT_TRUE(serves_data());
  EXPECT_EQ(end_daemon(SIGINT).status, 0);
}

TEST_F(Daemon, AStopThatIsNotCleanIsReported) {
  create(2, 1);
  start();
  expect(0, {"fail", "tank", "0"});
  EXPECT_SAYS(expect(2, {"fail", "tank", "1"}), "--force");
  expect(0, {"fail", "tank", "1", "--force"});
  expect(2, {"status", "tank"});
  EXPECT_SAYS(expect(2, {"stop", "tank"}), "not cleanly");
  EXPECT_EQ(end_daemon(0).status, 2);
}

TEST_F(Daemon, ItTellsSystemdHowItIs) {
  create(2, 1);
  const FileDescriptor inbox(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path("notify").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(inbox.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(run({"env", "NOTIFY_SOCKET=" + path("notify"), "gfraid", "start", "tank"}).status, 0);
  expect(0, {"stop", "tank"});

  std::string heard;
  std::array<char, 256> message{};
  for (ssize_t n = 0; (n = recv(inbox.get(), message.data(), message.size(), MSG_DONTWAIT)) > 0;) {
    heard.append(message.data(), n);
  }
  EXPECT_TRUE(heard.starts_with("EXTEND_TIMEOUT_USEC=450000000READY=1\nSTATUS=healthy [UUU]"))
      << heard;
  EXPECT_NE(heard.find("STOPPING=1"), std::string::npos) << heard;
}

TEST_F(Daemon, ErrorsReachTheJournalAtTheirOwnPriority) {
  const Outcome outcome =
      run({"sh", "-c", "JOURNAL_STREAM=$(stat -Lc %d:%i /dev/stderr) exec gfraidd tank"});
  EXPECT_TRUE(outcome.err.starts_with("<3>error: there is no array")) << outcome;
}

TEST_F(Daemon, ASecondOneIsRefusedAndSoIsABusyMember) {
  disks_ = create(2, 1);
  start();
  EXPECT_SAYS(run({"gfraidd", "tank"}), "already running");
  fs::copy_file(config_path(), path("config/twin.toml"));
  EXPECT_SAYS(expect(2, {"start", "twin"}), "in use");
  expect(0, {"status", "tank"});
  stop();

  const FileDescriptor holder(open(disks_[1].c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_EQ(flock(holder.get(), LOCK_SH), 0);
  const Words before = snapshot(disks_);
  EXPECT_SAYS(expect(2, {"start", "tank", "--force"}), "in use");
  EXPECT_TRUE(snapshot(disks_) == before);
}

TEST_F(Daemon, MembersAreFoundUnderOtherNames) {
  create_filled(3, 1);
  configure("# mine");
  fs::rename(disks_[0], path("renamed"));
  fs::rename(disks_[1], disks_[0]);
  fs::copy_file(disks_[2], path("a copy"));
  const std::string copy = contents_of(path("a copy"));
  // Someone else's, and in use, where a member used to be.
  const FileDescriptor stranger(open(make_disk("d1.img").c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_EQ(flock(stranger.get(), LOCK_EX), 0);

  start();
  const Report report = status();
  EXPECT_EQ(report.state, "healthy");
  EXPECT_EQ(report.members[0].path, path("renamed"));
  EXPECT_EQ(report.members[1].path, disks_[0]);
  EXPECT_TRUE(serves_data());
  EXPECT_TRUE(contents_of(path("a copy")) == copy);
  const std::string config = contents_of(config_path());
  EXPECT_NE(config.find(report.members[0].uuid + " = \"" + path("renamed")), std::string::npos);
  EXPECT_TRUE(config.ends_with("# mine\n"));
}

TEST_F(Daemon, AConfigThatCouldNotBeWrittenIsWrittenOnceItCanBe) {
  create(2, 1);
  start();
  fs::rename(config_path(), path("away"));
  expect(0, {"add", "tank", make_disk("spare")});
  EXPECT_SAYS(expect(1, {"status", "tank"}), "out of date");
  fs::rename(path("away"), config_path());
  EXPECT_FALSE(expect(0, {"status", "tank"}).says("out of date"));
  EXPECT_SAYS(run({"cat", config_path()}), path("spare"));
  const std::string log = end_daemon(SIGTERM).err;
  EXPECT_EQ(log.find("out of date"), log.rfind("out of date")) << log;
}

TEST_F(Daemon, ALaterFormatStopsOnlyItsOwnArray) {
  constexpr size_t kCrcAt = 8;
  constexpr size_t kVersionAt = 16;
  constexpr size_t kArrayUuidAt = 32;
  create_filled(2, 1);
  std::string label = contents_of(disks_[0]).substr(kLabelOffsets[0], kBlockBytes);
  const auto change_label = [&](size_t at) {
    const auto bytes = std::as_writable_bytes(std::span(label));
    bytes[at] ^= std::byte{3};
    store(bytes, kCrcAt, crc32c(bytes.subspan(kCrcAt + sizeof(uint32_t))));
    overwrite(disks_[0], kLabelOffsets[0], label);
  };
  change_label(kVersionAt);
  EXPECT_SAYS(expect(2, {"start", "tank", "--force"}), "install a later gfraid");
  EXPECT_SAYS(expect(2, {"dump", disks_[0]}), "install a later gfraid");
  EXPECT_SAYS(expect(2, Words{"adopt", "tank", "--force"} + disks_), "install a later gfraid");
  fs::rename(disks_[0], path("moved"));
  EXPECT_SAYS(expect(2, {"start", "tank"}), "install a later gfraid");
  fs::rename(path("moved"), disks_[0]);

  change_label(kArrayUuidAt);
  overwrite(disks_[0], kMdSuperblockOffset, std::string(kBlockBytes, 0));
  EXPECT_SAYS(expect(0, {"start", "tank"}), "degraded [_UU]");
  EXPECT_TRUE(serves_data());
}

TEST_F(Daemon, AMissingFileIsNotWaitedForAndTooManyAreRefused) {
  create_filled(2, 2);
  configure("wait_for_members_seconds = 86400");
  fs::remove(disks_[0]);
  fs::remove(disks_[3]);
  fs::create_directory(disks_[3]);
  EXPECT_SAYS(expect(0, {"start", "tank"}), "degraded [_UU_], can lose no member");
  EXPECT_TRUE(serves_data());
  expect(0, {"stop", "tank"});

  fs::remove(disks_[1]);
  expect(2, {"start", "tank"});
  EXPECT_SAYS(expect(2, {"status", "tank"}), "Too few members");
}

TEST_F(Daemon, StatusSaysWhetherParityIsInSync) {
  // Whole stripes skip the log, so a kill leaves their regions to be resynced.
  create(2, 1);
  configure("consistency = \"fast\"");
  const auto is_killed_in_time = [this] {
    start();
    client().fill(1);
    end_daemon(SIGKILL);
    return !status().parity_is_in_sync;
  };
  wait_until("a kill comes before the next sweep", is_killed_in_time);
  start({"--read-only"});
  EXPECT_FALSE(status().parity_is_in_sync);
  stop();
  start();
  expect(0, {"wait", "tank"});
  EXPECT_TRUE(status().parity_is_in_sync);
  stop();
  EXPECT_TRUE(status().parity_is_in_sync);
}

TEST_F(Daemon, WritesInTheIntentLogOutliveAKill) {
  create_filled(3, 2);
  EXPECT_EQ(status().flush, std::nullopt);
  configure("flush = \"log\"");
  start();
  EXPECT_EQ(status().flush, "log");
  data_.replace(kSectorBytes, kBlockBytes, kBlockBytes, 'x');
  client().write(kSectorBytes, data_.substr(kSectorBytes, kBlockBytes), LIBNBD_CMD_FLAG_FUA);
  end_daemon(SIGKILL);
  fs::remove(disks_[0]);
  fs::remove(disks_[1]);
  EXPECT_TRUE(dumps_data({disks_.begin() + 2, disks_.end()}));
  start();
  EXPECT_TRUE(serves_data());
}

TEST_F(Daemon, ReadOnlyWritesNothing) {
  create_filled(2, 1);
  const Words before = snapshot(disks_);
  start({"--read-only"});
  EXPECT_TRUE(serves_data());
  EXPECT_EQ(nbd_is_read_only(client().handle()), 1);
  EXPECT_SAYS(expect(2, {"fail", "tank", "0"}), "read-only");
  stop();
  EXPECT_TRUE(snapshot(disks_) == before);
}

TEST_F(Daemon, ABadConfigIsRefusedAndHidesNoOtherArray) {
  create(2, 1);
  put_file(path("config/huge.toml"), std::string(2 * kMiB, '#'));
  const Outcome all = expect(2, {"status"});
  EXPECT_SAYS(all, "limit of 1 MiB");
  EXPECT_SAYS(all, "tank: stopped");
  configure("verfy = true");
  const Outcome refusal = run({"gfraidd", "tank"});
  EXPECT_EQ(refusal.status, 2);
  EXPECT_SAYS(refusal, "did you mean \"verify\"?");
}

TEST_F(Daemon, BadControlClientsHarmNoOne) {
  create(2, 1);
  start();
  std::vector<FileDescriptor> stalled(8);
  for (FileDescriptor& socket : stalled) socket = connect_to_unix_socket(control_socket());
  for (const auto& [message, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"hello\n", "malformed"},
           {"[1]\n", "malformed"},
           {"{\"command\": 7}\n", "malformed"},
           {"{\"command\": \"dance\"}\n", "no command"},
           {"{\"command\": \"replace\"}\n", "one device"},
           {std::string(100000, '[') + "\n", "nested"},
           {std::string(kMaxRequestBytes + 1, ' '), "longer than the limit"}}) {
    EXPECT_NE(answer_to(message).find(complaint), std::string::npos) << complaint;
  }
  expect(0, {"status", "tank"});
  stop();
}

}  // namespace
}  // namespace gfraid::test
