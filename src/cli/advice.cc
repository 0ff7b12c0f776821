#include "cli/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "assembly/access.h"
#include "base/text.h"

namespace gfraid::cli {
namespace {

std::string command(const char* verb, const Report& report, const std::string& rest = "") {
  return fmt::format("gfraid {} {}{}", verb, report.name, rest);
}

std::vector<const MemberReport*> vacant_slots(const Report& report) {
  std::vector<const MemberReport*> vacant;
  for (const MemberReport& member : std::span(report.members).first(report.slots())) {
    if (member.is_gone()) vacant.push_back(&member);
  }
  return vacant;
}

std::string slots_named(const std::vector<const MemberReport*>& members) {
  std::vector<int> slots;
  slots.reserve(members.size());
  for (const MemberReport* member : members) slots.push_back(*member->slot);
  return fmt::format("slot{} {}", slots.size() == 1 ? "" : "s", fmt::join(slots, ", "));
}

bool is_back(const MemberReport& member) {
  if (member.state != "failed" || member.failure->is_disk_suspect) return false;
  std::vector<std::string> ignored;
  const OpenPatience patience{std::chrono::milliseconds(500)};  // Short: this is only advice.
  const std::vector<DeviceMetadata> found =
      open_available({&member.path, 1}, FileDisk::Access::peek, ignored, patience);
  return !found.empty() && found[0].copy && found[0].copy->member_uuid.to_string() == member.uuid;
}

std::vector<std::string> restart(const Report& report) {
  return {command("stop", report), command("start", report)};
}

Advice for_stopped(const Report& report) {
  const auto vacant = vacant_slots(report);
  if (report.slots() > 0 && std::ssize(vacant) <= report.parity_members) {
    return {"The array is stopped.", {command("start", report)}};
  }
  return {
      "Too few members can be used. Connect the others, and start it. If they have moved, first "
      "name them to `gfraid import`.",
      {command("start", report)}};
}

Advice for_failed(const Report& report) {
  return {
      "More members have dropped out than there are parities, so nothing more is written. "
      "Unmount the volume, connect the members again, and restart it. If they are dead, the start "
      "says whether a member that left earlier can serve as a last resort.",
      restart(report)};
}

void advise_on_slots(const Report& report, std::vector<Advice>& advice) {
  std::vector<const MemberReport*> back;
  std::vector<const MemberReport*> lost;
  for (const MemberReport* member : vacant_slots(report)) {
    (is_back(*member) ? back : lost).push_back(member);
  }
  if (!back.empty()) {
    std::string paths;
    for (const MemberReport* member : back) paths += " " + shell_word(member->path);
    advice.push_back({fmt::format("The old device of {} can be read. Take it back, unless you "
                                  "distrust it.",
                                  slots_named(back)),
                      {command("add", report, paths)}});
  }
  if (!lost.empty()) {
    std::string placeholders;
    for (size_t i = 0; i < lost.size(); ++i) placeholders += " NEW-DEVICE";
    advice.push_back({fmt::format("There is no member for {}. Connect {} as large as the others, "
                                  "and rebuild.",
                                  slots_named(lost), count_of(lost.size(), "device")),
                      {command("rebuild", report, placeholders)}});
  }
}

bool has_replacement(const MemberReport& member, const Report& report) {
  return std::ranges::any_of(report.members, [&](const MemberReport& other) {
    return other.slot == member.slot && other.state == "replacement";
  });
}

Advice for_stall() {
  return {
      "Nothing is lost, and the array goes on by itself once the cause has passed. Check the "
      "controller, the cables and the kernel's log. Do not pull a disk."};
}

void advise_on_health(const Report& report, std::vector<Advice>& advice) {
  for (const MemberReport& member : report.members) {
    if (member.is_lost_spare()) {
      advice.push_back(
          {"A spare is missing or cannot be read. Remove it, and add another.",
           {command("remove", report, " " + member.uuid), command("add", report, " NEW-DEVICE")}});
    }
    if (member.state != "active" || member.health == "good" || has_replacement(member, report)) {
      continue;
    }
    const std::string replace =
        command("replace", report, fmt::format(" {} NEW-DEVICE", *member.slot));
    if (member.health == "failing") {
      advice.push_back({fmt::format("The member in slot {} is failing. Leave it connected, since "
                                    "what it can still read may be needed, and replace it.",
                                    *member.slot),
                        {replace}});
    } else {
      advice.push_back({fmt::format("The member in slot {} is slow, and writes wait for it. Check "
                                    "its cable and its SMART data. If it stays slow, replace it.",
                                    *member.slot),
                        {replace}});
    }
  }
}

Advice for_initialize(const Report& report, bool is_paused) {
  return {
      fmt::format(
          "Unused space is being initialized for Linux md{}. Your data does not depend on that. "
          "Until it ends, md sees the array as dirty, and a rebuilt member as missing.",
          is_paused ? ", but tasks are paused, so a rebuild onto a spare would wait too" : ""),
      {command(is_paused ? "resume" : "wait", report)}};
}

void advise_on_task(const Report& report, std::vector<Advice>& advice) {
  if (report.task && report.task->is_initialize()) {
    advice.push_back(for_initialize(report, report.task->paused));
  } else if (report.task && report.task->paused) {
    advice.push_back(
        {fmt::format("The {} is paused.", report.task->kind), {command("resume", report)}});
  } else if (report.is_paused) {
    advice.push_back({"Tasks are paused, so a rebuild onto a spare would wait too.",
                      {command("resume", report)}});
  } else if (report.task && report.task->is_checksum()) {
    advice.push_back(
        {"Checksums are being computed. Where there are none yet, reads are not checked.",
         {command("wait", report)}});
  } else if (report.task && report.task->kind == "resync") {
    advice.push_back({"Parity is being brought in sync. No member may be lost until that is done.",
                      {command("wait", report)}});
  } else if (report.task) {
    advice.push_back({fmt::format("The {} is under way, and needs nothing.", report.task->kind),
                      {command("wait", report)}});
  } else if (report.state == "degraded" && vacant_slots(report).empty() &&
             std::ranges::count(report.members, "good", &MemberReport::health) ==
                 std::ssize(report.members)) {
    advice.push_back(
        {"Work that the array needs has stopped. A restart takes it up again.", restart(report)});
  }
}

Advice for_undecided_rows(const Report& report) {
  const std::string finding =
      report.checksums
          ? "More damage was found than the parities can mend, and was left alone. A block that "
            "fails its checksum reads as an error; `gfraid dump --force` copies it out as it is. "
          : "Damage was found that the parities cannot trace to a member, and was left alone. ";
  const std::string scrub = command("scrub", report, " --wait");
  if (report.state != "healthy") {
    return {finding + "Scrub again once every member is there.", {scrub}};
  }
  if (report.scrub.undecided_volume_offsets.empty()) {
    return {"The last scrub left rows undecided. Scrub again to see whether they still are.",
            {scrub}};
  }
  return {finding +
              "Restore the files at those offsets from a backup. Only then have the parities "
              "made to fit the data.",
          {scrub + " --trust-data"}};
}

void advise_on_checksums(const Report& report, std::vector<Advice>& advice) {
  if (!report.checksums || report.checksums->problem.empty()) return;
  const std::string& table = report.checksums->table;
  advice.push_back(
      {"Reads are not checked, since the table of checksums cannot be used. No data is lost. Have "
       "the table made anew, there or elsewhere.",
       {command("checksums", report,
                " on --table " + (table.empty() ? "FILE-OR-DEVICE" : shell_word(table)))}});
}

void advise_on_damage(const Report& report, std::vector<Advice>& advice) {
  if (!report.lost_ranges.empty()) {
    advice.push_back(
        {"The lost ranges read as errors until they are written again. Restore the "
         "files that lie there from a backup, or with none, delete them and run fstrim.",
         {command("damage", report, " --files")}});
  }
  if (report.damage.undecided_rows > 0 &&
      (!report.lost_ranges.empty() || report.state != "healthy")) {
    advice.push_back(
        {"Blocks that would have to be decoded from undecided rows read as errors. If no member "
         "can come back and there is no backup, `gfraid scrub --trust-parity` accepts what the "
         "parities give, right or wrong. That is right if the missing member was the one at "
         "fault. A row that has too few blocks left is mended only by writing its lost ones."});
  }
  if (report.scrub.state != "idle") return;
  if (report.scrub.undecided_rows > 0 || report.damage.undecided_rows > 0) {
    advice.push_back(for_undecided_rows(report));
  } else if (report.damage.rows > 0 || report.scrub.damaged_blocks > report.scrub.healed_blocks) {
    advice.push_back(
        {"Damage was found that has not been healed.", {command("scrub", report, " --wait")}});
  }
}

}  // namespace

std::vector<Advice> advise(const Report& report) {
  if (report.state == "stopped") return {for_stopped(report)};
  if (report.state == "failed") return {for_failed(report)};
  if (!report.stall.empty()) return {for_stall()};
  if (report.read_only && (report.state == "degraded" || report.has_damage())) {
    return {{"Nothing is repaired while the array is read-only.", restart(report)}};
  }
  std::vector<Advice> advice;
  advise_on_slots(report, advice);
  advise_on_health(report, advice);
  advise_on_task(report, advice);
  advise_on_checksums(report, advice);
  advise_on_damage(report, advice);
  return advice;
}

}  // namespace gfraid::cli
