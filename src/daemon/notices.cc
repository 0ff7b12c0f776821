#include "daemon/notices.h"

#include <sys/sysinfo.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <fstream>

#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "daemon/config_file.h"
#include "daemon/run_lock.h"

namespace gfraid {
namespace {

// One hung job can keep systemd "starting" for ever, so after this long the boot counts as over.
constexpr long kLongestBootSeconds = 120;

// Empty if systemd cannot tell.
std::string state_of_system() try {
  return sd_booted() > 0 ? ask_program({"systemctl", "is-system-running"}).text : "";
} catch (const Error&) {
  return "";
}

// Arrays start before local mounts, the network and mail, and stop after them. What is sent
// meanwhile can vanish with no error, as into a mail queue that /var is then mounted over.
bool is_system_up() {
  const std::string state = state_of_system();
  struct sysinfo system{};
  if (state == "starting") return ::sysinfo(&system) != 0 || system.uptime >= kLongestBootSeconds;
  return state != "initializing" && state != "maintenance" && state != "stopping";
}

std::string configured_program(const ConfigFile& file, const std::string& last_program) {
  try {
    return file.load().alert_program;
  } catch (const Error& error) {
    log::warning("{}", error.what());
    return last_program;
  }
}

std::filesystem::path failed_start_file(const Directories& directories, const std::string& name) {
  return directories.run_folder(name) / "failed-start";
}

std::filesystem::path wants_members_file(const Directories& directories, const std::string& name) {
  return directories.run_folder(name) / "wants-members";
}

std::filesystem::path dead_device_file(const Directories& directories, const std::string& name) {
  return directories.run_folder(name) / "dead-device";
}

}  // namespace

AlertSettings alert_settings(const Directories& directories, const std::string& name,
                             const std::string& last_program) {
  AlertSettings settings{.array_name = name, .history = EventLog(directories, name)};
  std::optional<DefaultRecipients> defaults;
  if (directories.are_system_defaults) {
    defaults.emplace();
    settings.is_machine_ready = is_system_up;
  }
  settings.recipients = [file = ConfigFile(directories, name), last_program, defaults] {
    return Recipients{configured_program(file, last_program), defaults};
  };
  // Spool beside the config, because /var may be unmounted at that moment, or on this very array.
  settings.spool_folders = {directories.config / (name + ".alerts"),
                            directories.run_folder(name) / "alerts"};
  return settings;
}

bool is_shutting_down() { return state_of_system() == "stopping"; }

void send_unsent_alerts(const Directories& directories) {
  constexpr std::chrono::minutes kPatienceForEach{10};
  for (const std::string& name : directories.array_names()) {
    if (RunLock::is_held(directories, name)) continue;
    Alerts(alert_settings(directories, name)).finish(kPatienceForEach);
  }
}

void discard_unsent_alerts(const Directories& directories, const std::string& name) {
  const AlertSpool spool(alert_settings(directories, name).spool_folders);
  for (const auto& entry : spool.load()) spool.erase(entry.first);
}

void set_login_note(const Directories& directories, const std::string& name,
                    const std::string& trouble) {
  if (!directories.are_system_defaults) return;
  // pam_motd shows each file in this folder.
  const auto path = std::filesystem::path("/run/motd.d") / ("gfraid-" + name);
  if (std::error_code ignored; trouble.empty()) {
    std::filesystem::remove(path, ignored);
    return;
  }
  const std::string note =
      fmt::format("gfraid: {0} is {1}; see: gfraid status {0}", name, printable(trouble));
  if (read_attribute(path) == note) return;
  try {
    make_directories(path.parent_path(), 0755);
    write_file_durably(path, note + "\n", 0644, IfExists::replace);
  } catch (const Error& error) {
    log::debug("there is no note at login: {}", error.what());
  }
}

void report_failure(const Directories& directories, const std::string& name,
                    const std::string& reason, bool has_served) {
  try {
    // A mistyped name, or a second daemon for a running array, is no reason for an alert.
    if (!ConfigFile(directories, name).exists() || RunLock::is_held(directories, name)) return;
    set_login_note(
        directories, name,
        has_served ? "down, because its daemon failed" : "down, because it could not start");
    Alerts alerts(alert_settings(directories, name));
    alerts.post(has_served
                    ? Alert{"array_failed", reason}
                    : Alert{"start_failed", fmt::format("{} did not start: {}", name, reason)});
    make_run_folder(directories, name);
    write_file_durably(failed_start_file(directories, name), reason, 0600, IfExists::replace);
  } catch (const std::runtime_error& error) {
    log::warning("the failure may go unnoticed: {}", error.what());
  }
}

std::optional<std::string> failed_start(const Directories& directories, const std::string& name) {
  return read_attribute(failed_start_file(directories, name));
}

void set_wants_members(const Directories& directories, const std::string& name, bool wants) {
  std::error_code ignored;
  std::filesystem::remove(wants_members_file(directories, name), ignored);
  if (wants) std::ofstream(wants_members_file(directories, name)).flush();
}

bool failed_for_want_of_members(const Directories& directories, const std::string& name) {
  return failed_start(directories, name) &&
         std::filesystem::exists(wants_members_file(directories, name));
}

void forget_failed_start(const Directories& directories, const std::string& name) {
  std::error_code ignored;
  std::filesystem::remove(failed_start_file(directories, name), ignored);
  set_wants_members(directories, name, false);
  set_login_note(directories, name, "");
}

void note_dead_device(const Directories& directories, const std::string& name,
                      const std::string& device) {
  std::error_code ignored;
  std::ofstream(dead_device_file(directories, name))
      << std::filesystem::canonical(device, ignored).string();
}

// Once it is unmounted its name may go to another device, so it is forgotten.
std::optional<std::string> mount_of_dead_device(const Directories& directories,
                                                const std::string& name) {
  const std::optional<std::string> device = read_attribute(dead_device_file(directories, name));
  if (!device) return std::nullopt;
  std::ifstream mounts("/proc/self/mounts");
  for (std::string source, place, rest; std::getline(mounts >> source >> place, rest);) {
    if (source == *device || source.starts_with(*device + "p")) return place;
  }
  ::unlink(dead_device_file(directories, name).c_str());
  return std::nullopt;
}

}  // namespace gfraid
