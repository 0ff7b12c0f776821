#include "daemon/worker_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "base/exit_code.h"
#include "base/threads.h"
#include "daemon/supervision.h"

namespace gfraid {
namespace {

FileDescriptor watch_exit_of(pid_t pid) {
  return FileDescriptor(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
}

}  // namespace

std::pair<Channel, Channel> pack(const Items& items) {
  std::pair<Channel, Channel> ends = Channel::make_pair();
  ::fcntl(ends.first.end().get(), F_SETFL, O_NONBLOCK);  // Nobody is reading yet.
  for (const auto& [name, item] : items) {
    const Errno error = ends.first.send(name, item.text, item.file.get());
    if (error == 0) continue;
    throw Error(
        "cannot pass on the array's descriptors: {}; raise ulimit -n, or the sysctl "
        "net.core.wmem_default",
        describe_errno(error));
  }
  return ends;
}

Errno become(const FileDescriptor& program, const Invocation& invocation, const char* option,
             const Channel& channel) {
  std::vector<std::string> words =
      invocation.words("gfraidd", fmt::format("{}={}", option, channel.end().get()));
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  ::fcntl(channel.end().get(), F_SETFD, 0);
  ::fexecve(program.get(), pointers.data(), environ);
  return errno;
}

// The worker inherits the blocked stop signals, so none is lost while it starts.
WorkerProcess::WorkerProcess(const FileDescriptor& program, const Invocation& invocation,
                             const Items& keep) {
  auto [own_end, its_end] = pack(keep);
  const pid_t supervisor = ::getpid();
  pid_ = ::fork();
  if (pid_ < 0) throw ThreadShortage();
  if (pid_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() == supervisor) {
      const Errno error = become(program, invocation, kWorkerOption, its_end);
      its_end.send(kept::kRefused, "cannot run gfraidd: " + describe_errno(error));
    }
    std::_Exit(kExitFailed);
  }
  channel_ = std::move(own_end);
  exit_event_ = watch_exit_of(pid_);
}

WorkerProcess::WorkerProcess(pid_t pid, Channel channel)
    : pid_(pid), channel_(std::move(channel)), exit_event_(watch_exit_of(pid)) {}

void WorkerProcess::signal(int number) const { ::kill(pid_, number); }

// Also reaps the workers that have lingered.
std::optional<int> WorkerProcess::reap() const {
  int status = 0;
  for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended == pid_) return status;
  }
  return std::nullopt;
}

}  // namespace gfraid
