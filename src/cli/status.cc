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
#include "daemon/notices.h"
#include "daemon/system_host.h"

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
    if (opened != nullptr) member.path = opened->disk->info().path;
  }
  return status;
}

// The report of an array that is not running, read from its members.
Report stopped_report(const Directories& directories, const std::string& name) {
  const Config config = ConfigFile(directories, name).load();
  const FoundDevices found_devices =
      find_members(config.array_uuid, config.members, {config.engine.array.timing.io_deadline},
                   Await::enough_members);
  Report report{.name = name, .uuid = config.array_uuid.to_string()};
  try {
    SystemHost host;
    host.keep_marks_in(directories.mark_file(name));
    const Assembly assembly = assemble(found_devices.devices, config.array_uuid, false, host);
    report = make_report(name, status_at_rest(assembly), {}, config.members, config.checksum_table);
    report.state = "stopped";
  } catch (const Error& error) {
    report.notes.emplace_back(error.what());
  }
  report.notes.insert(report.notes.end(), found_devices.notes.begin(), found_devices.notes.end());
  if (std::error_code ignored;
      std::filesystem::is_socket(directories.control_socket(name), ignored)) {
    report.notes.emplace_back(
        "its daemon died. If the volume is still mounted, unmount it by its mount point, and mount "
        "it again after the start");
  }
  return report;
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
  if (!running) note_failed_start(directories, report);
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
  for (const std::string& name : directories.array_names()) {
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
    if (arguments.json) continue;
    if (&report != &reports.front()) say("");
    show_status(report);
  }
  return code;
}

}  // namespace gfraid::cli
