#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/hidden_files.h"
#include "base/stand_in.h"
#include "base/threads.h"
#include "base/units.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kExitDeadlineSeconds = 5;

std::vector<std::string> merged_environment(const std::map<std::string, std::string>& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!added.contains(std::string(text.substr(0, text.find('='))))) entries.emplace_back(text);
  }
  for (const auto& [name, value] : added) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

bool becomes_readable(int fd, std::chrono::milliseconds timeout) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return ::poll(&watched, 1, static_cast<int>(timeout.count())) > 0;
}

}  // namespace

std::string path_of(const FileDescriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

FileDescriptor file_in_memory(std::string_view contents) {
  FileDescriptor fd(::memfd_create("gfraid", MFD_CLOEXEC));
  const Errno error = fd ? write_all(fd.get(), std::as_bytes(std::span(contents))) : errno;
  if (error != 0) throw Error("cannot make a file in memory: {}", describe_errno(error));
  ::lseek(fd.get(), 0, SEEK_SET);
  return fd;
}

ChildProcess::ChildProcess(const Command& command) : own_session_(command.own_session) {
  const FileDescriptor input = file_in_memory(command.input);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, command.output_fd, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, command.error_fd, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  // By way of copies, since one may have the number that another is to get.
  const int first_unused = STDERR_FILENO + 1 + static_cast<int>(command.passed_fds.size());
  int highest = std::max({input.get(), command.output_fd, command.error_fd});
  std::vector<FileDescriptor> copies;
  for (const int fd : command.passed_fds) {
    const int copy = copies.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, first_unused)).get();
    posix_spawn_file_actions_adddup2(&files, copy, STDERR_FILENO + static_cast<int>(copies.size()));
    highest = std::max(highest, copy);
  }
  posix_spawn_file_actions_addclosefrom_np(&files, first_unused);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  constexpr short kFlags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
  posix_spawnattr_setflags(&attributes, own_session_ ? kFlags | POSIX_SPAWN_SETSID : kFlags);

  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = merged_environment(command.environment);
  Errno error = 0;
  const std::string& program = command.program.empty() ? arguments.at(0) : command.program;
  without_hidden_files(highest, [&] {
    error = posix_spawnp(&pid_, program.c_str(), &files, &attributes, pointers_to(arguments).data(),
                         pointers_to(environment).data());
  });
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error == EAGAIN) throw ThreadShortage();
  if (error != 0) throw Error("cannot run {}: {}", arguments[0], describe_errno(error));
}

void ChildProcess::signal(int number) const {
  if (!status_) ::kill(own_session_ ? -pid_ : pid_, number);
}

std::optional<int> ChildProcess::wait_for(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!reap(WNOHANG) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(2ms);
  }
  return status_;
}

int ChildProcess::wait() {
  while (!reap(0)) {
  }
  return *status_;
}

bool ChildProcess::reap(int options) {
  if (status_) return true;
  int status = 0;
  const pid_t reaped = ::waitpid(pid_, &status, options);
  if (reaped == pid_) status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  // With SIGCHLD ignored, the kernel has thrown the status away.
  if (reaped < 0 && errno == ECHILD) status_ = 0;
  return status_.has_value();
}

Answer ask_program(const std::vector<std::string>& arguments,
                   std::optional<std::chrono::seconds> limit) {
  const FileDescriptor output = file_in_memory("");
  ChildProcess child({arguments, {}, output.get(), output.get()});
  if (limit && !child.wait_for(*limit)) {
    child.signal(SIGKILL);
    throw Error("{} has not answered for {} s", arguments[0], limit->count());
  }
  const int status = child.wait();
  const std::string text = read_file(path_of(output), kMiB);
  return {status == 0, text.substr(0, text.find('\n'))};
}

bool await_exit(pid_t pid, std::chrono::milliseconds timeout) {
  const FileDescriptor process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  return !process || becomes_readable(process.get(), timeout);
}

size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1U, std::thread::hardware_concurrency());
}

int exit_promptly(int code) {
  static volatile std::sig_atomic_t exit_code = 0;
  exit_code = code;
  std::signal(SIGALRM, [](int) { std::_Exit(exit_code); });
  ::alarm(kExitDeadlineSeconds);
  release_stand_in(code);
  return code;
}

StopSignal::StopSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // Unless under nohup.
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  fd_ = FileDescriptor(::signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd_) throw Error("cannot make a signalfd: {}; raise ulimit -n", describe_errno(errno));
}

// The signal is never read, and so stays pending.
bool StopSignal::wait_for(std::chrono::milliseconds timeout) const {
  return becomes_readable(fd_.get(), timeout);
}

void StopSignal::raise() { ::kill(::getpid(), SIGTERM); }

}  // namespace gfraid
