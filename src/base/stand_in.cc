#include "base/stand_in.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/exit_code.h"
#include "base/threads.h"

namespace gfraid {
namespace {

// The child sends this to make the stand-in exit. The signal's value is the exit code.
constexpr int kReleaseSignal = SIGUSR1;

pid_t stand_in_pid = 0;
std::atomic<int> exit_hazards = 0;

[[noreturn]] void end_as(int wait_status) {
  if (WIFEXITED(wait_status)) std::_Exit(WEXITSTATUS(wait_status));
  const rlimit no_core{};  // Only the child's core dump could be of interest.
  ::setrlimit(RLIMIT_CORE, &no_core);
  sigset_t none;
  sigemptyset(&none);
  std::signal(WTERMSIG(wait_status), SIG_DFL);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  std::raise(WTERMSIG(wait_status));
  std::_Exit(kExitFailed);
}

[[noreturn]] void stand_in_for(pid_t child, const sigset_t& awaited) {
  while (true) {
    siginfo_t info{};
    const int number = ::sigwaitinfo(&awaited, &info);
    if (number == SIGCHLD) {
      if (int status = 0; ::waitpid(child, &status, WNOHANG) == child) end_as(status);
    } else if (number == kReleaseSignal && info.si_pid == child) {
      std::_Exit(info.si_value.sival_int);
    } else if (number > 0) {
      ::kill(child, number);
    }
  }
}

}  // namespace

void forbid_core_dumps() {
  const char* wish = std::getenv("GFRAID_CORE_DUMPS");
  if (wish == nullptr || std::string_view(wish) != "1") ::prctl(PR_SET_DUMPABLE, 0L);
}

void leave_stand_in() {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, kReleaseSignal, SIGTERM, SIGINT, SIGHUP}) {
    sigaddset(&awaited, number);
  }
  std::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &awaited, &before);
  const pid_t self = ::getpid();
  const pid_t child = ::fork();
  if (child > 0) stand_in_for(child, awaited);
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
  if (child < 0) throw ThreadShortage();

  stand_in_pid = self;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != stand_in_pid) std::raise(SIGKILL);
  forbid_core_dumps();
}

ExitHazard::ExitHazard() { ++exit_hazards; }

ExitHazard::~ExitHazard() { --exit_hazards; }

bool prepare_to_linger() {
  if (exit_hazards == 0) return false;
  std::fflush(nullptr);
  // Whoever reads our output through a pipe waits until every writer has closed it.
  const int nothing = ::open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(nothing, stream);
  return true;
}

void release_stand_in(int code) {
  if (stand_in_pid != 0 && prepare_to_linger())
    ::sigqueue(stand_in_pid, kReleaseSignal, {.sival_int = code});
}

}  // namespace gfraid
