// gfraidd: runs one array in the foreground until it is told to stop.

#include <fcntl.h>
#include <sys/prctl.h>
#include <systemd/sd-daemon.h>

#include <CLI/CLI.hpp>

#include "base/exit_code.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "daemon/notices.h"
#include "daemon/reload_check.h"
#include "daemon/supervisor.h"
#include "daemon/worker.h"
#include "daemon/worker_process.h"
#include "format/label.h"

namespace gfraid {
namespace {

struct Arguments : Invocation {
  bool send_alerts = false;
  bool clean_up = false;
  bool check_reload = false;
  std::optional<int> worker_channel;
  std::optional<int> supervisor_channel;
};

// A program that is run by its descriptor is named after that number.
Channel adopt_channel(int fd) {
  ::prctl(PR_SET_NAME, "gfraidd");
  ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  return Channel(FileDescriptor(fd));
}

int play_role(const Arguments& arguments) {
  if (arguments.worker_channel) return work(arguments, adopt_channel(*arguments.worker_channel));
  if (arguments.check_reload) return answer_reload_check(arguments);
  if (arguments.supervisor_channel) {
    go_on_supervising(arguments, adopt_channel(*arguments.supervisor_channel));
  } else if (arguments.send_alerts) {
    send_unsent_alerts(Directories::from_environment());
  } else if (arguments.clean_up) {
    remove_dead_device({.array_name = arguments.name});
  } else {
    supervise(arguments);
  }
  return kExitDone;
}

int run(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Runs one gfraid array in the foreground. SIGTERM stops it cleanly.", "gfraidd");
  app.set_version_flag("--version", "gfraidd " GFRAID_VERSION);
  CLI::Option* name = app.add_option("NAME", arguments.name, "The array");
  app.add_option("--backend", arguments.backend, "Where parity is computed")
      ->check(CLI::IsMember({"auto", "gpu", "cpu"}));
  app.add_option("--frontend", arguments.frontend, "The block device, the NBD socket, or both")
      ->check(CLI::IsMember({"auto", "ublk", "nbd", "both"}));
  app.add_flag("--read-only", arguments.read_only, "Write nothing to any member");
  app.add_flag("--force", arguments.force,
               "Start despite diverged, older or stale members, a damaged log, or md's leaving it "
               "dirty and degraded");
  app.add_flag("--send-alerts", arguments.send_alerts,
               "Run no array; try the unsent alerts of those that are not running")
      ->excludes(name);
  app.add_flag("--clean-up", arguments.clean_up,
               "Do not run the array; remove the block device that its killed daemon has left");
  // These are for gfraidd itself.
  app.add_flag(kCheckReloadOption, arguments.check_reload)->group("");
  app.add_option(kWorkerOption, arguments.worker_channel)->group("");
  app.add_option(kSupervisorOption, arguments.supervisor_channel)->group("");
  try {
    app.parse(argc, argv);
    if (!arguments.send_alerts && name->empty()) throw CLI::RequiredError("NAME");
    if (!arguments.send_alerts) require_valid_name(arguments.name);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const std::runtime_error& error) {
    log::error("{}; for help, run: gfraidd --help", error.what());
    return kExitUsage;
  }
  return play_role(arguments);
}

}  // namespace
}  // namespace gfraid

int main(int argc, char** argv) {
  int code = gfraid::kExitFailed;
  try {
    gfraid::run_keeper_if_asked({argv, static_cast<size_t>(argc)});
    code = gfraid::run(argc, argv);
  } catch (const std::exception& error) {
    gfraid::log::error("{}", error.what());
    sd_notifyf(0, "STATUS=error: %s", gfraid::printable(error.what()).c_str());
    // Wait until systemd has the message: it cannot identify the sender once this process is gone.
    sd_notify_barrier(0, std::micro::den);
  }
  return gfraid::exit_promptly(code);
}
