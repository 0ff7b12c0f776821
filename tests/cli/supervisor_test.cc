// The real programs, while workers die and are reloaded.

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>

#include <csignal>
#include <random>
#include <thread>

#include "base/files.h"
#include "cli/fixture.h"

namespace gfraid::test {
namespace {

// A socket that listens on loopback, and its address.
std::pair<FileDescriptor, std::string> take_a_port() {
  FileDescriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  EXPECT_TRUE(::bind(socket.get(), generic, size) == 0 && ::listen(socket.get(), 1) == 0 &&
              ::getsockname(socket.get(), generic, &size) == 0);
  return {std::move(socket), fmt::format("127.0.0.1:{}", ntohs(address.sin_port))};
}

class Supervised : public CliTest {
 protected:
  void SetUp() override {
    disks_ = create(3, 2);
    put_script("alert", "echo \"$GFRAID_EVENT $GFRAID_MESSAGE\" >>" + path("heard"));
    put_file(path("heard"), "");
    configure("alert_program = \"../alert\"\ncache_size = \"48 MiB\"");
  }

  void put_script(const std::string& name, const std::string& commands) const {
    fs::remove(path(name));
    put_file(path(name), "#!/bin/sh\n" + commands + "\n");
    fs::permissions(path(name), fs::perms::owner_all);
  }

  void await_alert(const std::string& text) const {
    wait_until(text, [&] { return contents_of(path("heard")).find(text) != std::string::npos; });
  }

  // With copies of the programs, so that the test can install others.
  void start_installed() const {
    for (const char* program : {"gfraid", "gfraidd"}) install(program);
    const Outcome outcome = run({path("gfraid"), "start", "tank"});
    ASSERT_EQ(outcome.status, 0) << outcome;
  }

  void install(const std::string& program) const {
    fs::remove(path(program));
    fs::copy_file(path_of_program(program), path(program));
  }

  // Whole stripes, and parts of some.
  void write_without_a_flush(char letter) {
    const NbdClient nbd = client();
    data_.resize(nbd.size_bytes());
    for (const Range range :
         {Range{0, kMiB}, Range{2 * kMiB + kSectorBytes, 2 * kMiB + kBlockBytes}}) {
      data_.replace(range.begin, range.size(), range.size(), letter);
      nbd.write(range.begin, data_.substr(range.begin, range.size()));
    }
  }

  void end_worker(int signal) const {
    const pid_t worker = status().worker_pid;
    ::kill(worker, signal);
    ASSERT_TRUE(await_exit(worker, std::chrono::minutes(2)));
  }

  static bool runs(pid_t pid, const std::string& program) {
    return fs::read_symlink(fmt::format("/proc/{}/exe", pid)) == program;
  }

  // The daemon's processes let only root look into them.
  static bool can_look_into(pid_t pid) {
    return !list_directory(fmt::format("/proc/{}/fd", pid)).empty();
  }
};

TEST_F(Supervised, AnsweredWritesOutliveTheWorker) {
  start();
  const Report before = status();
  for (const int signal : {SIGKILL, SIGSEGV, SIGABRT}) {
    write_without_a_flush(static_cast<char>('a' + signal));
    end_worker(signal);
    EXPECT_TRUE(serves_data()) << signal;
  }
  const Report after = status();
  EXPECT_EQ(after.pid, before.pid);
  EXPECT_EQ(after.worker_restarts, 3U);
  EXPECT_EQ(after.state, "healthy");
  await_alert("worker_restarted");
  stop();
  EXPECT_TRUE(dumps_data(disks_));
}

// Each write covers sectors that are cached, and so is copied over them. A kill may come within
// that.
TEST_F(Supervised, KillsUnderOverlappingWritesLeaveEachSectorOldOrNew) {
  start();
  std::mt19937 random(1);
  data_.resize(256 * kKiB);
  for (int turn = 0; turn < 20; ++turn) {
    const pid_t worker = status().worker_pid;
    const NbdClient nbd = client();
    const std::chrono::microseconds delay(random() % 20000);
    const std::jthread killer([=] {
      std::this_thread::sleep_for(delay);
      ::kill(worker, SIGKILL);
    });
    std::string if_it_landed = data_;
    try {
      while (true) {
        const size_t at = random() % 384 * kSectorBytes;
        const std::string bytes((1 + random() % 127) * kSectorBytes, static_cast<char>(random()));
        if_it_landed.replace(at, bytes.size(), bytes);
        nbd.write(at, bytes);
        data_.replace(at, bytes.size(), bytes);
      }
    } catch (const Error&) {
      const std::string found = client().read(0, data_.size());
      for (size_t at = 0; at < found.size(); at += kSectorBytes) {
        const std::string sector = found.substr(at, kSectorBytes);
        ASSERT_TRUE(sector == data_.substr(at, kSectorBytes) ||
                    sector == if_it_landed.substr(at, kSectorBytes))
            << at;
      }
      data_ = found;
    }
  }
}

TEST_F(Supervised, AStopSavesWhatADeadWorkerHadAnswered) {
  start();
  write_without_a_flush('a');
  ::kill(status().worker_pid, SIGKILL);
  stop();
  EXPECT_TRUE(dumps_data(disks_));
}

TEST_F(Supervised, TheWorkerEndsWithTheSupervisor) {
  start();
  const pid_t worker = status().worker_pid;
  end_daemon(SIGKILL);
  EXPECT_TRUE(await_exit(worker, std::chrono::minutes(2)));
  EXPECT_SAYS(expect(3, {"status", "tank"}), "its daemon died");
}

TEST_F(Supervised, AWorkerThatHangsIsReplaced) {
  start();
  write_without_a_flush('a');
  end_worker(SIGSTOP);
  EXPECT_TRUE(serves_data());
  await_alert("it had hung");
}

TEST_F(Supervised, AnHeirKeepsThePauseTheLimitAndTheConfigInForce) {
  start();
  client().fill(1);
  expect(0, {"limit", "tank", "64K"});
  expect(0, {"scrub", "tank"});
  expect(0, {"pause", "tank"});
  configure("half an edit");
  end_worker(SIGKILL);
  EXPECT_TRUE(status().task.value().paused);
  expect(0, {"resume", "tank"});
  wait_until("its rate is known", [this] { return status().task.value().bytes_per_second > 0; });
  EXPECT_LT(status().task.value().bytes_per_second, 256 * kKiB);
}

TEST_F(Supervised, AWorkerThatKeepsCrashingFailsTheArray) {
  start();
  for (int crash = 0; crash < 5; ++crash) end_worker(SIGABRT);
  const Outcome outcome = end_daemon(0);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_SAYS(outcome, "5 workers in a row have failed");
  EXPECT_SAYS(expect(2, {"status", "tank"}), "SIGABRT");
  await_alert("array_failed");
  EXPECT_FALSE(fs::exists(nbd_socket()));
}

TEST_F(Supervised, ADamagedTableFailsTheArray) {
  start();
  const pid_t supervisor = status().pid;
  if (!can_look_into(supervisor)) GTEST_SKIP() << "it takes root to reach the daemon's memory";
  const std::string flushed = data_ = client().fill(1);
  write_without_a_flush('a');
  for (const fs::path& file : list_directory(fmt::format("/proc/{}/fd", supervisor))) {
    if (!fs::read_symlink(file).native().starts_with("/memfd:gfraid-buffers")) continue;
    ASSERT_EQ(::write(FileDescriptor(::open(file.c_str(), O_WRONLY)).get(), "scribble", 8), 8);
  }
  end_worker(SIGKILL);
  const Outcome outcome = end_daemon(0);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_SAYS(outcome, "is damaged. Writes that were not flushed may be lost");
  await_alert("array_failed");
  start();
  EXPECT_TRUE(client().read(3 * kMiB, kMiB) == flushed.substr(3 * kMiB, kMiB));
}

TEST_F(Supervised, AReloadTakesUpTheConfig) {
  start();
  write_without_a_flush('a');
  const Report before = status();
  configure("flush = \"log\"\nshards = 1");
  EXPECT_SAYS(expect(0, {"reload", "tank"}), "tank is reloaded");
  const Report after = status();
  EXPECT_EQ(after.flush, "log");
  EXPECT_EQ(after.pid, before.pid);
  EXPECT_EQ(after.worker_restarts, 0U);
  EXPECT_TRUE(serves_data());

  write_without_a_flush('b');
  end_worker(SIGKILL);
  EXPECT_EQ(status().flush, "log");
  EXPECT_TRUE(serves_data());
  stop();
  EXPECT_SAYS(expect(2, {"reload", "tank"}), "not running");
}

TEST_F(Supervised, AReloadMakesBothProcessesTheInstalledProgram) {
  start_installed();
  const pid_t supervisor = status().pid;
  if (!can_look_into(supervisor)) GTEST_SKIP() << "it takes root to see which program runs";
  install("gfraidd");
  end_worker(SIGKILL);
  EXPECT_FALSE(runs(status().worker_pid, path("gfraidd")));  // No other could read the table.
  expect(0, {"reload", "tank"});
  EXPECT_TRUE(runs(status().worker_pid, path("gfraidd")));
  wait_until("the supervisor follows", [&] { return runs(supervisor, path("gfraidd")); });
  EXPECT_EQ(status().worker_restarts, 1U);
}

TEST_F(Supervised, AConfigOrProgramThatFailsItsChecksLeavesTheWorkerServing) {
  start_installed();
  const pid_t worker = status().worker_pid;
  const std::string config = contents_of(config_path());
  const auto edit = [&](const std::string& from, const std::string& to) {
    put_file(config_path(), std::string(config).replace(config.rfind(from), from.size(), to));
  };
  const std::vector<std::pair<std::string, std::function<void()>>> causes = {
      {"did you mean \"verify\"?", [&] { configure("verfy = true"); }},
      {"too small", [&] { edit("48 MiB", "1 MiB"); }},
      {"another array", [&] { edit(status().uuid, "11111111-1111-4111-8111-111111111111"); }},
      {"cannot take over", [&] { put_script("gfraidd", "true"); }},
      {"cannot take over", [&] { put_script("gfraidd", "kill -SEGV $$"); }},
      {"cannot run", [&] { fs::remove(path("gfraidd")); }}};
  for (const auto& [reason, cause] : causes) {
    cause();
    EXPECT_SAYS(expect(2, {"reload", "tank"}), reason);
    put_file(config_path(), config);
    EXPECT_EQ(status().worker_pid, worker);
  }
}

TEST_F(Supervised, TheTcpSocketStaysUntilAReloadMovesIt) {
  const std::array addresses = {take_a_port().second, take_a_port().second};
  const auto answers = [this](const std::string& address) {
    return run({"nbdinfo", "--size", "nbd://" + address}).status == 0;
  };
  const std::string config = contents_of(config_path());
  start();
  for (const std::string& address : addresses) {
    put_file(config_path(), fmt::format("{}nbd_tcp_address = \"{}\"\n", config, address));
    expect(0, {"reload", "tank"});
    end_worker(SIGKILL);
    EXPECT_TRUE(answers(address));
  }
  EXPECT_EQ(answers(addresses[0]), addresses[0] == addresses[1]);
}

TEST_F(Supervised, AReloadWhoseWorkerCannotStartIsUndone) {
  start();
  write_without_a_flush('a');
  const std::string config = contents_of(config_path());
  const auto [other_program, address] = take_a_port();
  configure(fmt::format("nbd_tcp_address = \"{}\"", address));
  EXPECT_SAYS(expect(2, {"reload", "tank"}), "runs as before: cannot listen");
  EXPECT_SAYS(expect(0, {"status", "tank"}), "was undone");
  EXPECT_TRUE(serves_data());
  put_file(config_path(), config);
  expect(0, {"reload", "tank"});
  EXPECT_EQ(status().reload_problem, "");
}

}  // namespace
}  // namespace gfraid::test
