#include <algorithm>
#include <array>

#include "assembly/assemble.h"
#include "cli/advice.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/metrics.h"
#include "cli/output.h"
#include "cli/session.h"
#include "daemon/config_file.h"
#include "daemon/event_log.h"
#include "daemon/notices.h"
#include "daemon/system_host.h"
#include "disk/sysfs.h"

namespace gfraid::cli {
namespace {

constexpr std::chrono::seconds kPatience{10};

ArrayStatus status_at_rest(const Assembly& assembly) {
  const Label& label = assembly.label;
  ArrayStatus status = status_of(label, std::ranges::count(label.regions.unsynced, true) == 0);
  const int spare_parities = assembly.usable_slots() - label.geometry.data_members;
  status.can_lose = std::clamp(spare_parities, 0, status.can_lose);
  status.md_has_written = assembly.md_has_written;
  status.notes = assembly.notes;
  for (MemberStatus& member : status.members) {
    const OpenedMember* opened = assembly.find_opened(member.record.uuid);
    if (opened != nullptr) member.disk = opened->disk->info();
    member.path = member.disk.path;
  }
  return status;
}

// A crash of the host leaves no socket behind, but it does leave a start with no stop.
bool has_crashed(const Directories& directories, const std::string& name) {
  bool has_started = false;
  for (const Alert& event : EventLog(directories, name).load()) {
    has_started = event.event == "started" || (has_started && event.event != "stopped");
  }
  return has_started;
}

// The report of an array that is not running, read from its members.
Report stopped_report(const Directories& directories, const std::string& name) {
  const Config config = ConfigFile(directories, name).load();
  const FoundDevices found_devices = find_members_at_rest(config);
  Report report{.name = name, .uuid = config.array_uuid.to_string(), .can_start = false};
  bool is_dirty = false;
  try {
    const Assembly assembly = assemble_at_rest(directories, name, found_devices);
    report = make_report(name, status_at_rest(assembly), {}, config.members, config.checksum_table);
    report.state = "stopped";
    report.can_start = assembly.usable_slots() >= assembly.label.geometry.data_members;
    is_dirty = assembly.label.is_in_use;
    assembly.require_enough_members();
  } catch (const Error& error) {
    if (report.slots() > 0) report.notes.clear();  // The error has them.
    report.notes.emplace_back(error.what());
  }
  report.notes.insert(report.notes.end(), found_devices.notes.begin(), found_devices.notes.end());

  std::error_code ignored;
  const bool has_died = std::filesystem::is_socket(directories.control_socket(name), ignored);
  report.stopped_cleanly = !has_died && !is_dirty && !has_crashed(directories, name);
  if (has_died) {
    report.notes.emplace_back(
        "its daemon died. If the volume is still mounted, unmount it by its mount point, and mount "
        "it again after the start");
  }
  return report;
}

void add_users_of_device(Report& report) {
  const std::optional<BlockDevice> device = BlockDevice::at(report.block_device);
  if (!device) return;
  for (const Mount& mount : device->mounts()) report.clients.push_back({"mount", mount.point});
  for (const std::string& node : device->swap_areas()) report.clients.push_back({"swap", node});
  for (const std::string& holder : device->holders()) report.clients.push_back({"holder", holder});
}

// An array that runs can do without its config and its sockets, but not for long.
void note_missing_files(const Directories& directories, Report& report) {
  if (!ConfigFile(directories, report.name).exists()) {
    std::string devices;
    for (const MemberReport& member : report.members) {
      if (!member.is_gone() && devices.empty()) devices = shell_word(member.path);
    }
    report.advice.push_back(
        {"Its config is gone, so it would not start again. Have that written anew.",
         {"gfraid import " + devices}});
  }
  if (std::error_code ignored;
      !std::filesystem::exists(directories.control_socket(report.name), ignored)) {
    report.advice.push_back(
        {"Its run folder is gone, so no NBD client can connect. Have that made anew.",
         {"gfraid reload " + report.name}});
  }
}

// Leaves the advice as it is for a stopped array.
void note_failed_start(const Directories& directories, Report& report) {
  const std::optional<std::string> reason = failed_start(directories, report.name);
  if (!reason) return;
  report.state = "failed";
  std::erase(report.notes, *reason);
  report.notes.push_back(
      (reason->starts_with(report.name + " has ") ? "" : "its last start failed: ") + *reason);
}

void note_unsent_alerts(const Directories& directories, Report& report) {
  const auto alerts = AlertSpool(alert_settings(directories, report.name).spool_folders).load();
  const auto count = std::ranges::count_if(
      alerts, [](const auto& entry) { return entry.second.failed_tries > 0; });
  if (count == 0) return;
  report.notes.push_back(
      fmt::format("{} could not be sent yet; to see why, run: gfraid test-alert {}",
                  count_of(count, "alert"), report.name));
}

Report report_on(const Directories& directories, const std::string& name) {
  const std::optional<Report> running = running_report(directories, name, kPatience);
  Report report = running ? *running : stopped_report(directories, name);
  report.advice = advise(report);
  if (running) {
    add_users_of_device(report);
    note_missing_files(directories, report);
  } else {
    note_failed_start(directories, report);
  }
  note_unsent_alerts(directories, report);
  if (const std::optional<std::string> mount = mount_of_dead_device(directories, name)) {
    report.notes.push_back(fmt::format(
        "it was stopped while mounted, so {0} is on a dead device; run: umount {0}", *mount));
  }
  return report;
}

ExitCode worse(ExitCode a, ExitCode b) {
  constexpr std::array kOrder = {kExitDone, kExitStopped, kExitDegraded, kExitFailed};
  return std::ranges::find(kOrder, a) > std::ranges::find(kOrder, b) ? a : b;
}

// One array that cannot be read does not hide the others.
std::vector<Report> all_reports(const Directories& directories, ExitCode& code) {
  std::vector<Report> reports;
  for (const std::string& name : all_array_names(directories)) {
    try {
      reports.push_back(report_on(directories, name));
    } catch (const Error& error) {
      warn("{}", error.what());
      code = kExitFailed;
    }
  }
  return reports;
}

}  // namespace

ExitCode status(const Arguments& arguments) {
  ExitCode code = kExitDone;
  const std::vector<Report> reports =
      arguments.name.empty() ? all_reports(arguments.directories, code)
                             : std::vector{report_on(arguments.directories, arguments.name)};
  if (arguments.prometheus) {
    emit(metrics_of(reports));
    return code;  // Health is in the metrics. The code tells a script whether they are complete.
  }
  if (arguments.json) {
    emit(arguments.name.empty() ? json_of(reports) : json_of(reports.front()));
  } else if (reports.empty() && code == kExitDone) {
    say("There are no arrays in {}{}. `gfraid create` makes one, and `gfraid import` finds them.",
        arguments.directories.config.string(), Directories::hint_at_root());
  }
  for (const Report& report : reports) {
    code = worse(code, exit_code_of(report));
    if (!ConfigFile(arguments.directories, report.name).exists()) code = worse(code, kExitDegraded);
    if (arguments.json) continue;
    if (&report != &reports.front()) say("");
    show_status(report);
  }
  return code;
}

}  // namespace gfraid::cli
