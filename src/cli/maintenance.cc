// The commands that change a running array. If no daemon runs the array, the command runs it
// itself, and then waits for any task that it starts, since nobody else would finish that.

#include <algorithm>
#include <utility>

#include "assembly/claim.h"
#include "assembly/identity.h"
#include "cli/advice.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "daemon/config_file.h"
#include "daemon/notices.h"

namespace gfraid::cli {
namespace {

using namespace std::chrono_literals;

// A slot or a UUID is passed as it is. A path is made absolute, since the daemon does not know
// our working directory.
std::string member_word(const std::string& typed) {
  const bool is_slot = typed.find_first_not_of("0123456789") == std::string::npos;
  return is_slot || Uuid::parse(typed) ? typed : absolute_path(typed);
}

Request request_for(const Arguments& arguments) {
  return {.command = arguments.command,
          .member = member_word(arguments.member),
          .devices = member_paths(arguments.devices),
          .force = arguments.force,
          .check_only = arguments.check_only,
          .trust_data = arguments.trust_data,
          .trust_parity = arguments.trust_parity,
          .bytes_per_second = arguments.bytes_per_second};
}

bool is_filling(const Report& report) {
  return std::ranges::any_of(report.members, &MemberReport::is_being_filled);
}

bool is_repairing(const Report& report) {
  const TaskReport& task = *report.task;
  return !task.is_scrub() && !task.is_checksum() && !task.is_initialize() && !task.is_reshape();
}

bool is_rebuilding(const Report& report) {
  return is_repairing(report) && report.task->kind != "resync";
}

bool is_working(const Report& /*report*/) { return true; }

std::string describe_last_task(const Report& report) {
  return fmt::format(
      "{} {}: {}. What is left is only for Linux md, and you need not wait for it.", report.name,
      report.state == "healthy" ? "is fully redundant" : "is repaired as far as it can be",
      report.summary());
}

// Waits while there is a task, and `goes_on` says that it is still of interest. With `for_md`, any
// task is, until md could take the array, unless an admin has paused it.
Report follow(Session& session, bool (*goes_on)(const Report&), bool for_md = false) {
  Progress progress;
  bool has_remarked = false;
  for (auto pause = 10ms;; pause = std::min(2 * pause, 250ms)) {
    Report report = session.report();
    if (!report.task || report.state == "failed" || report.read_only) return report;
    const bool md_must_wait = report.task->is_initialize() || report.initialized == false;
    // md must wait for the end of a reshape in any case.
    const bool goes_on_for_md =
        for_md && md_must_wait && !report.task->paused && !report.final_size_bytes;
    if (!goes_on(report) && !goes_on_for_md) return report;
    // Nobody else could resume it, or settle the damage that holds it up.
    if (report.task->is_reshape() && report.task->paused && session.is_local()) return report;
    if (report.task->is_initialize() && !std::exchange(has_remarked, true)) {
      progress.remark(describe_last_task(report));
    }
    progress.show(*report.task);
    session.pause(pause);
  }
}

void conclude(Session& session, Report report) {
  session.close();
  say("{}: {}", report.name, report.summary());
  if (session.is_local() && (report.task || report.state == "failed")) report.state = "stopped";
  report.advice = advise(report);
  show_outlook(report);
}

// Returns false if the device did not end up in the array.
bool announce(const Report& report, const std::string& uuid) {
  const std::vector<MemberReport> members = report.all_members();
  const auto member = std::ranges::find(members, uuid, &MemberReport::uuid);
  if (member == members.end() || member->is_gone()) {
    warn("a new member was dropped before it was filled: {}",
         member != members.end() && member->failure ? member->failure->cause
                                                    : "the task was cancelled");
    return false;
  }
  if (!member->slot) {
    say("{} is a spare.", member->path);
  } else {
    say("{} is {} slot {}.", member->path, member->is_being_filled() ? "being filled for" : "in",
        *member->slot);
  }
  return true;
}

// Whether the command has given a slot to a device. A spare takes no work.
bool has_taken_a_slot(const Reply& reply) {
  return reply.report &&
         std::ranges::any_of(reply.report->members, [&](const MemberReport& member) {
           return member.slot &&
                  (member.is_being_filled() || std::ranges::count(reply.uuids, member.uuid) > 0);
         });
}

// `is_asked_to_wait` is --wait. Without it, a command that runs the array itself still finishes its
// own work. `is_idle` means that there is none, so that the exit code can tell the outcome.
ExitCode see_through(Session& session, const Reply& reply, bool is_asked_to_wait,
                     bool (*goes_on)(const Report&), bool is_idle = false) {
  const bool wait = is_asked_to_wait || session.is_local() || is_idle;
  const bool for_md = is_asked_to_wait || (session.is_local() && has_taken_a_slot(reply));
  const Report report = wait ? follow(session, goes_on, for_md) : *reply.report;
  bool is_done = !(wait && is_filling(report));
  for (const std::string& uuid : reply.uuids) is_done = announce(report, uuid) && is_done;
  conclude(session, report);
  if (!is_done) return kExitFailed;
  return wait || report.state == "failed" ? exit_code_of(report) : kExitDone;
}

void show_forecast(const Report& report, const Forecast& forecast) {
  const auto describe_shape = [&](int k, int rotating, uint64_t size_bytes) {
    return fmt::format("{}, {}+{} with {} rotating", format_size(size_bytes), k,
                       report.parity_members, rotating);
  };
  say("{} would go from {} to {} ({} bytes).", report.name,
      describe_shape(report.data_members, report.rotating_parities, report.size_bytes),
      describe_shape(forecast.data_members, forecast.rotating_parities, forecast.size_bytes),
      forecast.size_bytes);
  say("That moves {} of data, and takes about {} with no clients, if each member does {}/s.",
      format_size(forecast.bytes_to_move), format_duration(std::chrono::seconds(forecast.seconds)),
      format_size(forecast.bytes_per_second));
  say("Linux md {}. Nothing was changed.", forecast.rotating_parities > 2
                                               ? "could not read it any more"
                                               : "could read it afterwards, but not meanwhile");
}

}  // namespace

ExitCode fail_or_remove(const Arguments& arguments) {
  const Request request = request_for(arguments);
  Session session(arguments.directories, arguments.name);
  const Reply reply = session.call(request);
  say("Member {} is {}.", arguments.member, arguments.command == "fail" ? "failed" : "removed");
  conclude(session, *reply.report);
  return kExitDone;
}

ExitCode clear(const Arguments& arguments) {
  const Request request = request_for(arguments);
  Session session(arguments.directories, arguments.name);
  const Reply reply = session.call(request);
  say("The errors of {} are forgotten.",
      arguments.member.empty() ? "every member" : "member " + arguments.member);
  conclude(session, *reply.report);
  return kExitDone;
}

ExitCode add_or_replace(const Arguments& arguments) {
  const Request request = request_for(arguments);
  Session session(arguments.directories, arguments.name);
  const ExitCode code = see_through(session, session.call(request), arguments.wait, is_rebuilding);
  return code == kExitDegraded ? kExitDone : code;
}

ExitCode grow_or_reshape(const Arguments& arguments) {
  Request request = request_for(arguments);
  if (arguments.command == "reshape") request.layout = arguments.layout;
  if (arguments.dry_run) request.command = "forecast";
  Session session(arguments.directories, arguments.name, arguments.dry_run);
  const Reply reply = session.call(request);
  if (reply.forecast) {
    show_forecast(*reply.report, *reply.forecast);
    return kExitDone;
  }

  const bool wait = arguments.wait || session.is_local();
  const auto is_reshaping = [](const Report& now) {
    return now.final_size_bytes || now.task->is_reshape();
  };
  const Report report = wait ? follow(session, is_reshaping, true) : *reply.report;
  if (report.final_size_bytes) {
    say("{} is on its way to {}. It cannot be undone, and goes on after a restart.", report.name,
        format_size(*report.final_size_bytes));
  } else {
    say("{} now holds {}, as {}+{} with {} rotating.{}", report.name,
        format_size(report.size_bytes), report.data_members, report.parity_members,
        report.rotating_parities,
        request.layout.empty() ? " Grow what is on it next, as with resize2fs or xfs_growfs." : "");
  }
  for (const std::string& note : report.notes) say("Note: {}", note);
  conclude(session, report);
  if (report.state == "failed" || (wait && report.final_size_bytes)) return kExitFailed;
  return wait ? exit_code_of(report) : kExitDone;
}

ExitCode rebuild(const Arguments& arguments) {
  Request request = request_for(arguments);
  request.command = request.devices.empty() ? "status" : "add";
  Session session(arguments.directories, arguments.name);
  const Reply reply = session.call(request);
  const Report& report = *reply.report;
  if (report.task && report.task->paused && !report.task->is_scrub()) {
    session.call({.command = "resume"});
  }
  const bool is_idle = !report.task || !is_repairing(report);
  return see_through(session, reply, arguments.wait, is_repairing, is_idle);
}

ExitCode scrub(const Arguments& arguments) {
  Session session(arguments.directories, arguments.name);
  Report report = session.report();
  // If a scrub of the same kind is running, perhaps resumed just now, follow it instead.
  if (report.read_only || arguments.trust_data || arguments.trust_parity ||
      report.scrub.state != (arguments.check_only ? "checking" : "healing")) {
    report = *session.call(request_for(arguments)).report;
  }
  const bool wait = arguments.wait || session.is_local();
  if (wait) report = follow(session, [](const Report& now) { return now.scrub.state != "idle"; });
  session.close();

  report.advice = advise(report);
  if (arguments.json) {
    emit(json_of(report));
  } else {
    show_scrub(report);
  }
  if (!wait) return kExitDone;
  const ScrubReport& result = report.scrub;
  if (result.state != "idle" || result.finished_unix_time == 0 || result.was_cancelled) {
    throw Error("the scrub did not finish; see: gfraid status {}", arguments.name);
  }
  const bool is_clean = result.damaged_blocks + result.accepted_rows + result.unchecked_rows == 0;
  return is_clean && !report.has_damage() ? kExitDone : kExitDegraded;
}

ExitCode checksums(const Arguments& arguments) {
  Request request{.command = "checksums-" + arguments.on_or_off, .force = arguments.force};
  if (!arguments.table.empty()) request.devices = {member_path(arguments.table)};
  Session session(arguments.directories, arguments.name);
  Report report = *session.call(request).report;
  const bool wait = report.checksums && (arguments.wait || session.is_local());
  if (wait) report = follow(session, [](const Report& now) { return !now.task->is_initialize(); });
  say("Checksums: {}.", describe_checksums(report));
  conclude(session, report);
  if (report.state == "failed") return kExitFailed;
  if (!wait || !report.lacks_checksums()) return kExitDone;
  warn("the rest get their checksums once the array has its members, and a parity to spare");
  return kExitDegraded;
}

ExitCode wait(const Arguments& arguments) {
  require_running(arguments.directories, arguments.name);
  Session session(arguments.directories, arguments.name);
  return see_through(session, {}, true, is_working);
}

ExitCode steer_task(const Arguments& arguments) {
  // The effect of pause, resume and limit lasts only while the array runs.
  if (arguments.command != "cancel") require_running(arguments.directories, arguments.name);
  Session session(arguments.directories, arguments.name);
  const Report report = *session.call(request_for(arguments)).report;
  say("{}", report.task ? describe(*report.task) : "No task is running.");
  if (arguments.bytes_per_second != 0) {
    say("Tasks are limited to {}/s on each member.", format_size(arguments.bytes_per_second));
  }
  conclude(session, report);
  return kExitDone;
}

ExitCode test_alert(const Arguments& arguments) {
  const Directories& directories = arguments.directories;
  const Config config = ConfigFile(directories, arguments.name).load();
  const AlertSender sender(
      arguments.name,
      alert_settings(directories, arguments.name, config.alert_program).recipients());
  // Where there is a daemon it sends the alert, with the rights that real ones will have.
  if (running_report(directories, arguments.name)) {
    ask_daemon(directories, arguments.name, request_for(arguments));
  } else {
    sender.send_test();
  }
  say("{}", sender.describe_success());
  return kExitDone;
}

}  // namespace gfraid::cli
