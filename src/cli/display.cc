#include "cli/display.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "cli/output.h"

namespace gfraid::cli {
namespace {

// The JSON has the rest.
constexpr size_t kMaxListedPlaces = 20;
constexpr const char* kNoDamage = "no damage";

std::string shape(int k, int m, uint32_t chunk_bytes, uint64_t size_bytes) {
  return fmt::format("{}, {}+{}, {} chunks", format_size(size_bytes), k, m,
                     format_size(chunk_bytes));
}

void field(const char* name, const std::string& value) { say("  {:9} {}", name, value); }

std::string describe_use(uint64_t used_bytes, uint64_t size_bytes) {
  const double share =
      static_cast<double>(used_bytes) / static_cast<double>(std::max<uint64_t>(size_bytes, 1));
  return fmt::format("{} ({:.1f}%)", format_size(used_bytes), 100 * share);
}

std::string describe_backend(const Report& report) {
  std::string text = report.backend;
  if (report.backend == "gpu") text += fmt::format(" ({})", report.gpu_name);
  if (!report.fallback_reason.empty()) text += fmt::format(" ({})", report.fallback_reason);
  return fmt::format("{}; coded {} on the GPU, {} on the CPU", text, format_size(report.gpu_bytes),
                     format_size(report.cpu_bytes));
}

std::string describe_findings(const ScrubReport& scrub) {
  std::vector<std::string> parts;
  if (scrub.damaged_blocks > 0 || scrub.undecided_rows > 0) {
    parts.push_back(fmt::format("{}, {} healed", count_of(scrub.damaged_blocks, "damaged block"),
                                scrub.healed_blocks));
    parts.push_back(count_of(scrub.undecided_rows, "undecided row"));
  }
  if (scrub.accepted_rows > 0) {
    parts.push_back(count_of(scrub.accepted_rows, "row") + " accepted without proof");
  }
  if (scrub.unchecked_rows > 0) {
    parts.push_back(count_of(scrub.unchecked_rows, "row") +
                    " not checked, for want of a parity to spare");
  }
  return parts.empty() ? kNoDamage : fmt::format("{}", fmt::join(parts, "; "));
}

std::string describe_scrub(const ScrubReport& scrub) {
  const std::string findings = describe_findings(scrub);
  const bool has_finished = scrub.finished_unix_time != 0;
  const std::string time = format_time(scrub.finished_unix_time);
  if (scrub.state != "idle") {
    return "not finished; so far " + findings +
           (has_finished ? "; the last one finished " + time : "");
  }
  if (has_finished && !scrub.was_cancelled) return fmt::format("finished {}: {}", time, findings);
  const std::string last = has_finished ? "one finished " + time : "none has finished";
  return findings == kNoDamage ? last : last + "; the last found " + findings;
}

// In one word, so that the columns after it stay where scripts find them.
std::string state_of(const MemberReport& member) {
  return member.health == "good" || member.is_gone() ? member.state
                                                     : member.state + "," + member.health;
}

std::string device_of(const MemberReport& member) {
  return !member.path.empty() ? member.path : !member.uuid.empty() ? member.uuid : "-";
}

std::string disk_of(const MemberReport& member) {
  if (member.size_bytes == 0) return "";
  std::string text = format_size(member.size_bytes);
  if (!member.model.empty()) text += ", " + member.model;
  return member.serial.empty() ? text : text + ", serial " + member.serial;
}

void show_members(const Report& report) {
  std::vector<std::vector<std::string>> rows = {
      {"slot", "state", "read errors", "write errors", "corrupt blocks", "device", "disk"}};
  for (const MemberReport& member : report.members) {
    rows.push_back({member.slot ? std::to_string(*member.slot) : "-", state_of(member),
                    std::to_string(member.read_errors), std::to_string(member.write_errors),
                    std::to_string(member.corrupt_blocks), device_of(member), disk_of(member)});
  }
  say("");
  say_table(rows);
}

void show_remarks(const Report& report) {
  std::vector<std::string> lines;
  if (!report.stall.empty()) lines.push_back("Clients are waiting: " + report.stall + ".");
  for (const MemberReport& member : report.all_members()) {
    if (!member.failure || member.failure->cause.empty()) continue;
    lines.push_back(fmt::format("Slot {} lost {} at {}: {}.", member.slot.value_or(kNoSlot),
                                device_of(member), format_time(member.failure->unix_time),
                                member.failure->cause));
  }
  if (report.md_has_written) {
    lines.emplace_back(
        "Linux md has written to this array since gfraid last ran it. The old log is void, and "
        "any dedicated parity counts only once it has been recomputed.");
  }
  // While the task is there, the advice says this.
  if (report.final_size_bytes && !report.task) {
    lines.emplace_back(
        "It is in the middle of a reshape, which goes on at its next start for writing. Linux md "
        "refuses it until that has ended.");
  } else if (report.initialized == false && !report.task) {
    lines.emplace_back(
        "Its unused space is not initialized, which matters only to Linux md. Before you hand it "
        "to md, let it run until no task is left.");
  }
  for (const std::string& note : report.notes) lines.push_back("Note: " + note);
  if (!lines.empty()) say("");
  for (const std::string& line : lines) say("  {}", line);
}

std::string describe_damage(const DamageStatus& damage) {
  return fmt::format(
      "{} on record, {} undecided{}", count_of(damage.rows, "row"), damage.undecided_rows,
      damage.is_merged ? "; the record was full, so some are only neighbours of damage" : "");
}

void show_scrub_fields(const Report& report) {
  const ScrubReport& scrub = report.scrub;
  field("scrub", describe_scrub(scrub));
  if (report.damage.rows > 0) field("damage", describe_damage(report.damage));
  if (!scrub.last_saved_block.empty()) {
    field("saved", "the old bytes of the last healed block are in " + scrub.last_saved_block);
  }
  const auto& rows = scrub.undecided_volume_offsets;
  for (const auto& offsets : std::span(rows).first(std::min(rows.size(), kMaxListedPlaces))) {
    field("undecided",
          fmt::format("the 4 KiB blocks at volume offsets {}", fmt::join(offsets, ", ")));
  }
  if (rows.size() > kMaxListedPlaces)
    field("undecided", "and more; see: gfraid damage " + report.name);
}

}  // namespace

void show_status(const Report& report) {
  say("{}: {}", report.name, report.summary());
  if (report.slots() > 0) {
    const int dedicated = report.parity_members - report.rotating_parities;
    field("volume",
          shape(report.data_members, report.parity_members, report.chunk_bytes, report.size_bytes) +
              (dedicated > 0 ? ", " + count_of(dedicated, "dedicated parity member") : "") +
              (report.read_only ? ", read-only" : ""));
    if (report.final_size_bytes > report.size_bytes) {
      field("growing", "to " + format_size(*report.final_size_bytes));
    }
    if (report.used_bytes) field("used", describe_use(*report.used_bytes, report.size_bytes));
    field("checksums", describe_checksums(report));
    if (!report.block_device.empty()) field("device", report.block_device);
    if (!report.nbd_socket.empty()) field("socket", report.nbd_socket);
    if (!report.clients.empty()) field("clients", describe_clients(report));
    if (report.stopped_cleanly == false) field("last stop", "not clean");
    if (report.pid != 0) field("backend", describe_backend(report));
    if (report.worker_restarts > 0)
      field("worker",
            "replaced " + count_of(report.worker_restarts, "time") + "; see the daemon's log");
    if (report.task) field("task", describe(*report.task));
    if (report.is_paused && !report.task) field("task", "none, and paused");
    show_scrub_fields(report);
    show_members(report);
  }
  show_remarks(report);
  show_outlook(report);
}

void show_scrub(const Report& report) {
  say("{}: {}", report.name, report.summary());
  show_scrub_fields(report);
  for (const MemberReport& member : report.members) {
    if (member.corrupt_blocks == 0 || !member.slot) continue;
    field("corrupt", fmt::format("slot {}, {}: {} in its lifetime", *member.slot, device_of(member),
                                 count_of(member.corrupt_blocks, "block")));
  }
  show_remarks(report);
  show_outlook(report);
}

void show_outlook(const Report& report) {
  const auto& lost = report.lost_ranges;
  if (!lost.empty()) say("");
  for (const ByteRange& range : std::span(lost).first(std::min(lost.size(), kMaxListedPlaces))) {
    field("lost", fmt::format("{} bytes at volume offset {}", range.length, range.offset));
  }
  if (lost.size() > kMaxListedPlaces) field("lost", "and more; see: gfraid damage " + report.name);
  for (const Advice& advice : report.advice) {
    say("");
    say("  {}", advice.text);
    for (const std::string& command : advice.commands) say("      {}", command);
  }
}

std::string describe_clients(const Report& report) {
  std::map<std::string, int> counts;
  for (const ClientReport& client : report.clients) ++counts[client.kind + " " + client.name];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [text, count] : counts) {
    parts.push_back(count == 1 ? text : fmt::format("{}, {} connections", text, count));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string describe_checksums(const Report& report) {
  if (!report.checksums) return "none";
  const ChecksumReport& sums = *report.checksums;
  std::string place = sums.table == "members"
                          ? fmt::format("on the members, in {} copies", sums.copies)
                      : sums.table.empty() ? "in a place that the config does not name"
                                           : "in " + sums.table;
  if (!sums.problem.empty()) return fmt::format("{}, but not in use: {}", place, sums.problem);
  if (!sums.covered_bytes) return place;
  if (!report.lacks_checksums()) return place + "; all used space is covered";
  return fmt::format("{}; {} of the used space may not be covered", place,
                     format_size(*report.used_bytes - *sums.covered_bytes));
}

std::string describe(const TaskReport& task) {
  std::string done = fmt::format("{} {:.1f}%, {} of {} on each member", task.kind, task.percent(),
                                 format_size(task.done_bytes), format_size(task.total_bytes));
  if (task.paused) return done + ", paused";
  if (task.bytes_per_second == 0) return done;
  const std::chrono::seconds left(
      divide_up(task.total_bytes - task.done_bytes, task.bytes_per_second));
  return fmt::format("{}, {}/s, {} left", done, format_size(task.bytes_per_second),
                     format_duration(left));
}

std::string describe(const Geometry& geometry) {
  return shape(geometry.data_members, geometry.parity_members, geometry.chunk_bytes,
               geometry.size_bytes());
}

ExitCode exit_code_of(const Report& report) {
  if (report.state == "stopped") return kExitStopped;
  if (report.state == "failed") return kExitFailed;
  const bool needs_attention = report.state == "degraded" || report.has_damage() ||
                               !report.stall.empty() ||
                               (report.checksums && !report.checksums->problem.empty()) ||
                               std::ranges::any_of(report.members, &MemberReport::is_lost_spare);
  return needs_attention ? kExitDegraded : kExitDone;
}

}  // namespace gfraid::cli
