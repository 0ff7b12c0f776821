// gfraidd: runs one array in the foreground until it is told to stop.

#include <systemd/sd-daemon.h>

#include <CLI/CLI.hpp>

#include "base/blocking.h"
#include "base/exit_code.h"
#include "base/log.h"
#include "base/stand_in.h"
#include "base/text.h"
#include "daemon/daemon.h"
#include "daemon/notices.h"
#include "format/label.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr auto kStatusInterval = 2s;
// For what a start or a stop does besides waiting for disks.
constexpr auto kWorkAllowance = 5min;

struct Arguments {
  std::string name;
  std::string backend;
  std::string frontend;
  bool read_only = false;
  bool force = false;
  bool send_alerts = false;
};

Config load_config(const Directories& directories, const Arguments& arguments) {
  Config config = ConfigFile(directories, arguments.name).load();
  if (!arguments.backend.empty()) config.engine.backend = parse_backend(arguments.backend);
  if (!arguments.frontend.empty()) config.frontend = parse_frontend(arguments.frontend);
  config.engine.array.read_only = arguments.read_only;
  return config;
}

std::string status_line(const Report& report) {
  if (!report.task) return report.summary();
  return fmt::format("{}; {} {:.0f}%", report.summary(), report.task->kind, report.task->percent());
}

// Describes what is wrong with the array. Empty if nothing is.
std::string trouble_of(const Report& report) {
  if (report.state != "healthy" || !report.stall.empty()) return report.summary();
  return report.has_damage() ? "damaged" : "";
}

void announce(const Report& report) {
  log::info("{} is {}; parity on the {}", report.name, report.summary(),
            report.backend == "gpu" ? "GPU, " + report.gpu_name : "CPU");
  if (!report.fallback_reason.empty()) log::info("no GPU is used: {}", report.fallback_reason);
  for (const std::string& path : {report.block_device, report.nbd_socket}) {
    if (!path.empty()) log::info("serving {}", path);
  }
  sd_notifyf(0, "READY=1\nSTATUS=%s", status_line(report).c_str());
}

void ask_systemd_for_time(Duration wait) {
  const auto time = std::chrono::ceil<std::chrono::microseconds>(wait + kWorkAllowance);
  sd_notify(0, fmt::format("EXTEND_TIMEOUT_USEC={}", time.count()).c_str());
}

// Keeps extending systemd's stop timeout while the engine answers, since it bounds its own waits.
void stop_in_own_time(Daemon& daemon) {
  sd_notify(0, "STOPPING=1\nSTATUS=stopping");
  std::future<void> stopped;
  try {
    stopped = start_abandonable<void>([&daemon] { daemon.stop(); });
  } catch (const ThreadShortage&) {
    return daemon.stop();
  }
  while (stopped.wait_for(kStatusInterval) == std::future_status::timeout) {
    if (daemon.refresh()) ask_systemd_for_time(kStatusInterval);
  }
  stopped.get();
}

std::unique_ptr<Daemon> start(const Directories& directories, const Arguments& arguments,
                              const StopSignal& stop) try {
  const Config config = load_config(directories, arguments);
  log::set_level(config.log_level);
  std::filesystem::current_path("/");  // So as to keep no file system from being unmounted.
  if (config.frontend != FrontendChoice::nbd && can_serve_block_device(config.block_driver)) {
    guard_against_reclaim_deadlock();
  }

  // One deadline to find the members, and one for a member that hangs once it is found.
  ask_systemd_for_time(config.wait_for_members + 2 * config.engine.array.timing.io_deadline);
  return std::make_unique<Daemon>(directories, arguments.name, config, arguments.force, stop);
} catch (const std::exception& error) {
  const bool was_told_to_stop = stop.wait_for(0ms);
  if (!was_told_to_stop) report_failed_start(directories, arguments.name, error.what());
  throw;
}

void serve(const Arguments& arguments) {
  leave_stand_in();
  const StopSignal stop;
  const Directories directories = Directories::from_environment();
  const std::unique_ptr<Daemon> daemon = start(directories, arguments, stop);
  forget_failed_start(directories, arguments.name);
  if (const std::optional<Report> report = daemon->refresh()) announce(*report);
  while (!stop.wait_for(kStatusInterval)) {
    if (const auto report = daemon->refresh()) {
      sd_notifyf(0, "STATUS=%s", status_line(*report).c_str());
      set_login_note(directories, arguments.name, trouble_of(*report));
    }
  }
  stop_in_own_time(*daemon);
  set_login_note(directories, arguments.name, "");
  log::info("{} has stopped cleanly", arguments.name);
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
               "Start despite diverged or older members, a damaged log, or md's leaving it dirty "
               "and degraded");
  app.add_flag("--send-alerts", arguments.send_alerts,
               "Run no array; try the unsent alerts of those that are not running")
      ->excludes(name);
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
  if (arguments.send_alerts) {
    send_unsent_alerts(Directories::from_environment());
  } else {
    serve(arguments);
  }
  return kExitDone;
}

}  // namespace
}  // namespace gfraid

int main(int argc, char** argv) {
  int code = gfraid::kExitFailed;
  try {
    code = gfraid::run(argc, argv);
  } catch (const std::exception& error) {
    gfraid::log::error("{}", error.what());
    sd_notifyf(0, "STATUS=error: %s", gfraid::printable(error.what()).c_str());
    // Wait until systemd has the message: it cannot identify the sender once this process is gone.
    sd_notify_barrier(0, std::micro::den);
  }
  return gfraid::exit_promptly(code);
}
