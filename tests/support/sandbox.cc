#include "support/sandbox.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "daemon/messages.h"
#include "frontend/listener.h"

namespace gfraid::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kPatience = 2min;

std::string captured(const FileDescriptor& fd) {
  return contents_of(fmt::format("/proc/self/fd/{}", fd.get()));
}

int wait_or_kill(ChildProcess& child) {
  if (!child.wait_for(kPatience)) child.signal(SIGKILL);
  return child.wait();
}

std::string describe(const Outcome& outcome) {
  return fmt::format("exit status {}\n{:.4000}{}", outcome.status, outcome.out, outcome.err);
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << describe(outcome);
}

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw Error("never happened: {}", what);
    std::this_thread::sleep_for(5ms);
  }
}

std::string path_of_program(const std::string& name) { return fs::path(GFRAID_PROGRAM_DIR) / name; }

Sandbox::Sandbox() {
  const char* inherited = std::getenv("PATH");
  environment_ = {{"GFRAID_CONFIG_DIR", path("config")},
                  {"GFRAID_RUN_DIR", path("run")},
                  {"PATH", fmt::format("{}:{}:/usr/sbin:/sbin", GFRAID_PROGRAM_DIR,
                                       inherited != nullptr ? inherited : "/usr/bin:/bin")}};
}

Sandbox::~Sandbox() {
  try {
    if (daemon_) end_daemon(SIGKILL);
    if (connect_to_unix_socket(control_socket())) gfraid({"stop", "tank"});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "a daemon may be left running: %s\n", error.what());
  }
}

Command Sandbox::command_for(const Words& words, int output_fd, int error_fd) const {
  return {Words{"env", "--chdir", folder_.path()} + words, environment_, output_fd, error_fd};
}

Outcome Sandbox::run(const Words& command) const {
  const FileDescriptor out(::memfd_create("out", MFD_CLOEXEC));
  const FileDescriptor err(::memfd_create("err", MFD_CLOEXEC));
  ChildProcess child(command_for(command, out.get(), err.get()));
  const int status = wait_or_kill(child);
  return {status, captured(out), captured(err)};
}

Outcome Sandbox::expect(int status, const Words& arguments) const {
  Outcome outcome = gfraid(arguments);
  if (outcome.status == status) return outcome;
  throw Error("gfraid {}: expected {}, got {}", fmt::join(arguments, " "), status,
              describe(outcome));
}

std::string Sandbox::make_disk(const std::string& name, uint64_t size_bytes) const {
  put_file(path(name), "");
  fs::resize_file(path(name), size_bytes);
  return path(name);
}

Words Sandbox::create(int data_members, int parity_members, uint64_t member_bytes,
                      const Words& options) const {
  Words disks(data_members + parity_members);
  for (size_t slot = 0; slot < disks.size(); ++slot) {
    disks[slot] = make_disk(fmt::format("d{}.img", slot), member_bytes);
  }
  expect(0, Words{"create", "tank", "--parity", std::to_string(parity_members)} + options + disks);
  configure("frontend = \"nbd\"\nbackend = \"cpu\"");
  return disks;
}

void Sandbox::configure(const std::string& lines) const {
  put_file(config_path(), contents_of(config_path()) + lines + "\n");
}

Report Sandbox::status() const {
  const Outcome outcome = gfraid({"status", "tank", "--json"});
  if (outcome.out.empty()) throw Error("gfraid status: {}", describe(outcome));
  return decode_reply("{\"report\": " + outcome.out + "}").report.value();
}

void Sandbox::start(const Words& options) {
  const FileDescriptor log(::open(path("daemon.log").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600));
  daemon_.emplace(command_for(Words{"gfraidd", "tank"} + options, log.get(), log.get()));
  wait_until("the daemon serves", [this] {
    if (daemon_->wait_for(0ms)) throw Error("gfraidd: {}", describe(end_daemon(0)));
    return static_cast<bool>(connect_to_unix_socket(control_socket()));
  });
}

Outcome Sandbox::end_daemon(int signal) {
  daemon_.value().signal(signal);
  const int status = wait_or_kill(*daemon_);
  daemon_.reset();
  return {status, "", contents_of(path("daemon.log"))};
}

void Sandbox::stop() {
  const Outcome outcome = end_daemon(SIGTERM);
  if (outcome.status != 0) throw Error("gfraidd: {}", describe(outcome));
}

}  // namespace gfraid::test
