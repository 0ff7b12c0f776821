// `start` and `stop`: through systemd where it runs the unit, and else directly. And `reload`.

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <thread>

#include "cli/advice.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/output.h"
#include "cli/session.h"
#include "cli/unit.h"
#include "daemon/config_file.h"
#include "daemon/notices.h"
#include "daemon/run_lock.h"
#include "daemon/socket.h"

namespace gfraid::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// The gfraidd that was built or installed with this program, or else the one in PATH.
std::string daemon_program() {
  std::error_code ignored;
  const fs::path folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const fs::path& path : {folder / "gfraidd", folder.parent_path() / "sbin/gfraidd"}) {
    if (fs::exists(path, ignored)) return path;
  }
  return "gfraidd";
}

void relay_log(const fs::path& path, off_t from) {
  std::ifstream log(path);
  log.seekg(from);
  for (std::string line; std::getline(log, line);) warn("{}", line);
}

std::vector<std::string> daemon_options(const Arguments& arguments) {
  std::vector<std::string> options;
  if (arguments.read_only) options.emplace_back("--read-only");
  if (arguments.force) options.emplace_back("--force");
  return options;
}

void start_in_background(const Arguments& arguments) {
  const fs::path log_path = make_run_folder(arguments.directories, arguments.name) / "gfraidd.log";
  const FileDescriptor log(
      ::open(log_path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!log) throw Error("cannot write {}: {}", log_path.string(), describe_errno(errno));
  const off_t log_start = ::lseek(log.get(), 0, SEEK_END);

  Command command{{daemon_program(), arguments.name}, {}, log.get(), log.get(), true};
  std::ranges::copy(daemon_options(arguments), std::back_inserter(command.arguments));
  ChildProcess daemon(command);
  while (!daemon.wait_for(10ms)) {
    const std::optional<Reply> reply =
        ask(arguments.directories.control_socket(arguments.name), {.command = "status"}, 30s);
    if (reply && reply->report) return say("The daemon logs to {}.", log_path.string());
  }
  relay_log(log_path, log_start);
  throw Error("{} did not start", arguments.name);
}

void stop_directly(const Arguments& arguments, const Report& report) {
  constexpr auto kExitPatience = 3s;
  try {
    ask_daemon(arguments.directories, arguments.name, {.command = "stop"});
  } catch (const Error&) {
    if (!running_report(arguments.directories, arguments.name))
      await_exit(report.pid, kExitPatience);
    throw;
  }
  running_report(arguments.directories, arguments.name);  // Waits for the lock's release.
  for (const pid_t process : {report.pid, report.worker_pid}) {
    if (await_exit(process, kExitPatience)) continue;
    say("Process {} stays until a device that hangs answers or is unplugged. It holds no other.",
        process);
  }
}

// If the daemon is stopping, waits until it has stopped.
std::optional<Report> settled_report(const Arguments& arguments) {
  while (true) {
    std::optional<Report> report = running_report(arguments.directories, arguments.name);
    if (!report || std::ranges::count(report->notes, kStoppingNote) == 0) return report;
    std::this_thread::sleep_for(100ms);
  }
}

}  // namespace

ExitCode start(const Arguments& arguments) {
  ConfigFile(arguments.directories, arguments.name).load();
  const bool has_options = !daemon_options(arguments).empty();
  std::optional<Report> report = settled_report(arguments);
  if (report &&
      (has_options || report->read_only || (report->block_device + report->nbd_socket).empty())) {
    throw Error("{0} is already running in another way; first run: gfraid stop {0}",
                arguments.name);
  }
  if (report) {
    say("{} is running already.", arguments.name);
  } else {
    if (const Unit unit(arguments.directories, arguments.name); unit.exists()) {
      unit.start(daemon_options(arguments));
    } else {
      start_in_background(arguments);
    }
    report = running_report(arguments.directories, arguments.name);
    if (!report) throw Error("{} stopped again at once; see the daemon's log", arguments.name);
  }
  say("{}: {}", report->name, report->summary());
  if (!report->block_device.empty()) say("  device    {}", report->block_device);
  if (!report->nbd_socket.empty()) say("  socket    {}", report->nbd_socket);
  for (const std::string& note : report->notes) {
    if (arguments.force) say("  Note: {}", note);
  }
  report->advice = advise(*report);
  show_outlook(*report);
  return kExitDone;
}

ExitCode stop(const Arguments& arguments) {
  const std::optional<Report> report = running_report(arguments.directories, arguments.name);
  if (!report) {
    ConfigFile(arguments.directories, arguments.name).require_present();
    forget_failed_start(arguments.directories, arguments.name);
    say("{} is not running.", arguments.name);
    return kExitDone;
  }
  if (const Unit unit(arguments.directories, arguments.name); unit.is_active()) {
    ask_daemon(arguments.directories, arguments.name, {.command = "may-stop"});
    unit.stop();
  } else {
    stop_directly(arguments, *report);
  }
  say("{} has stopped.", arguments.name);
  if (!report->clients.empty()) say("These clients were cut off: {}.", describe_clients(*report));
  return kExitDone;
}

ExitCode reload(const Arguments& arguments) {
  const Directories& directories = arguments.directories;
  const std::string& name = arguments.name;
  std::optional<Report> report = require_running(directories, name);
  if (report->worker_pid == 0) {
    throw Error(
        "the daemon of {0} is too old to reload; unmount it, and run: gfraid stop {0} && gfraid "
        "start {0}",
        name);
  }
  const std::optional<Report> before = ask_daemon(directories, name, {.command = "reload"}).report;
  for (report = before; report && report->worker_pid == before->worker_pid;) {
    std::this_thread::sleep_for(10ms);
    report = ask_daemon(directories, name, {.command = "status"}).report;
  }
  if (!report) throw Error("{} was stopped meanwhile", name);
  if (!report->reload_problem.empty()) {
    throw Error("{} is not reloaded, and runs as before: {}", name, report->reload_problem);
  }
  say("{} is reloaded: {}; parity on the {}", name, report->summary(),
      report->backend == "gpu" ? "GPU" : "CPU");
  report->advice = advise(*report);
  show_outlook(*report);
  return kExitDone;
}

}  // namespace gfraid::cli
