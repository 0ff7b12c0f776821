#include "daemon/worker.h"

#include <fcntl.h>
#include <systemd/sd-daemon.h>

#include "base/blocking.h"
#include "base/files.h"
#include "base/keep.h"
#include "base/log.h"
#include "daemon/daemon.h"
#include "daemon/notices.h"
#include "daemon/reload_check.h"
#include "daemon/supervision.h"
#include "frontend/nbd/encryption.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr auto kStatusInterval = 2s;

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

// Keeps extending systemd's timeout while the engine answers, since it bounds its own waits.
void end_in_own_time(Daemon& daemon, void (Daemon::*end)()) {
  std::future<void> ended;
  try {
    ended = start_abandonable<void>([&daemon, end] { (daemon.*end)(); });
  } catch (const ThreadShortage&) {
    return (daemon.*end)();
  }
  while (ended.wait_for(kStatusInterval) == std::future_status::timeout) {
    if (daemon.refresh()) ask_systemd_for_time(kStatusInterval);
  }
  ended.get();
}

void take_leave(std::string_view outcome, const std::string& reason = "") {
  keep::put(outcome, reason);
  if (prepare_to_linger()) keep::put(kept::kLingering);
}

class Worker {
 public:
  explicit Worker(const Invocation& invocation) : invocation_(invocation) {}

  void start() {
    const FileDescriptor earlier = keep::take(kept::kConfig);
    const bool follows_death = earlier && !keep::find(kept::kReloading);
    const std::string text =
        follows_death ? read_file(path_of(earlier), kMaxConfigBytes) : file_.text();
    Config config = invocation_.override(parse_config(text, file_.path()));
    if (follows_death) take_present_members(config);
    if (earlier) config.wait_for_members = 0s;  // Clients are waiting.
    log::set_level(config.log_level);
    if (driver_of_kept_device() ||
        (config.frontend != FrontendChoice::nbd && can_serve_block_device(config.block_driver))) {
      guard_against_reclaim_deadlock();
    }

    // One deadline to find the members, and one for a member that hangs once it is found.
    const Timing& timing = config.engine.array.timing;
    const Duration wait = config.wait_for_members + 2 * timing.io_deadline;
    ask_systemd_for_time(wait);
    promise_pulse(wait + timing.stall_timeout + kWorkAllowance);
    const FileDescriptor program(::open("/proc/self/exe", O_PATH | O_CLOEXEC));
    keep::put(kept::kProgram, "", program.get());
    daemon_.emplace(
        directories_, invocation_.name, config, invocation_.force, stop_,
        [this] { check_installed_program(invocation_, installed_path_); },
        nbd::load_tls(config.nbd_tls_certificates, config.nbd_tls_psk_file));

    keep::put(kept::kConfig, "", file_in_memory(text).get());
    keep::drop_untaken_files();
    keep::put(kept::kServing);
    forget_failed_start(directories_, invocation_.name);
    if (const std::optional<Report> report = daemon_->refresh()) announce(*report);
  }

  // Returns after a stop. A reload ends the process.
  void serve() {
    while (!stop_.wait_for(kStatusInterval)) {
      if (const auto report = daemon_->refresh()) {
        sd_notifyf(0, "STATUS=%s", status_line(*report).c_str());
        set_login_note(directories_, invocation_.name, trouble_of(*report));
      }
      daemon_->look_for_spare();
    }
    if (daemon_->is_reloading()) {
      sd_notify(0, "STATUS=reloading");
      end_in_own_time(*daemon_, &Daemon::hand_over);
      take_leave(kept::kHandedOver);
      std::_Exit(kExitDone);
    }
    sd_notify(0, "STOPPING=1\nSTATUS=stopping");
    end_in_own_time(*daemon_, &Daemon::stop);
    set_login_note(directories_, invocation_.name, "");
    log::info("{} has stopped cleanly", invocation_.name);
  }

 private:
  // The file's settings may be half edited, and take effect only at a reload. But its devices are
  // the daemon's own to change. If it cannot be loaded, they are found by their UUIDs.
  void take_present_members(Config& config) const try {
    const Config present = file_.load();
    if (present.array_uuid != config.array_uuid) return;
    config.members = present.members;
    config.checksum_table = present.checksum_table;
  } catch (const Error& error) {
    log::warning("{}", error.what());
  }

  const Invocation& invocation_;
  const StopSignal stop_;
  const Directories directories_ = Directories::from_environment();
  const ConfigFile file_{directories_, invocation_.name};
  const FileDescriptor lock_ = keep::take(kept::kLock);
  const std::string installed_path_ = keep::find(kept::kInstalledPath).value_or("");
  std::optional<Daemon> daemon_;
};

}  // namespace

ExitCode work(const Invocation& invocation, Channel supervisor) {
  forbid_core_dumps();
  keep::join(std::move(supervisor));
  std::string_view outcome = kept::kRefused;
  std::string reason;
  try {
    Worker worker(invocation);
    worker.start();
    outcome = kept::kFailed;
    worker.serve();
    outcome = kept::kStopped;
  } catch (const std::exception& error) {
    if (dynamic_cast<const WritesLost*>(&error) != nullptr) outcome = kept::kFailed;
    reason = error.what();
  }
  take_leave(outcome, reason);
  return reason.empty() ? kExitDone : kExitFailed;
}

}  // namespace gfraid
