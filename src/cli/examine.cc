#include "assembly/access.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/output.h"
#include "daemon/messages.h"

namespace gfraid::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string slot_text(int slot) { return slot == kNoSlot ? "none" : std::to_string(slot); }

void add_label(const DeviceMetadata& device, Rows& rows) {
  const Label& label = device.copy->label;
  rows.push_back({"array", fmt::format("{} ({})", label.name, label.array_uuid.to_string())});
  rows.push_back({"created", format_time(label.created_unix_time)});
  rows.push_back({"volume", fmt::format("{}, {}-byte sectors", describe(label.final_geometry()),
                                        label.geometry.sector_bytes)});
  if (const Placement now = label.placement(); label.reshape) {
    rows.push_back(
        {"reshape",
         fmt::format("under way from {}; {} of {} of each member is done",
                     describe(now.old_geometry()),
                     format_size(label.geometry.member_bytes_of({0, now.frontier()}).end),
                     format_size(label.geometry.member_bytes_of({0, now.final_frontier()}).end))});
  }
  rows.push_back(
      {"parities", fmt::format("{} rotating, {} dedicated", label.geometry.rotating_parities,
                               label.geometry.parity_members - label.geometry.rotating_parities)});
  rows.push_back({"member", device.copy->member_uuid.to_string()});
  if (const MemberRecord* member = label.find(device.copy->member_uuid)) {
    rows.push_back(
        {"slot", fmt::format("{}, {}", slot_text(member->slot), name_of(member->state))});
    rows.push_back({"data offset", format_size(member->data_offset)});
  }
  rows.push_back({"label", fmt::format("generation {}, {} of 2 copies intact", label.generation,
                                       device.intact_copies)});
  rows.push_back({"it saw", fmt::format("{} of {} slots active", label.active_slots(),
                                        label.geometry.slots())});
  for (const MemberRecord& other : label.members) {
    if (other.is_live() || other.failure.cause == FailureCause::none) continue;
    rows.push_back(
        {"", fmt::format("slot {} lost its member at {}: {}", slot_text(other.slot),
                         format_time(other.failure.unix_time), other.failure.describe())});
  }
}

void add_superblock(const MdSuperblock& md, Rows& rows) {
  rows.push_back(
      {"md array",
       fmt::format("{} ({}), RAID {} of {}, {} chunks", md.name(), md.array_uuid().to_string(),
                   md.level(), count_of(md.raid_disks(), "disk"), format_size(md.chunk_bytes()))});
  rows.push_back({"md member",
                  fmt::format("slot {}, data offset {}", slot_text(md.slot_of(md.member_number())),
                              format_size(md.data_offset()))});
  rows.push_back(
      {"md state", fmt::format("{}, {}, last written by {}", md.is_dirty() ? "dirty" : "clean",
                               count_of(md.events(), "event"), md.is_signed() ? "gfraid" : "md")});
}

void show(const DeviceMetadata& device) {
  Rows rows;
  if (device.copy) add_label(device, rows);
  if (device.md) add_superblock(*device.md, rows);
  if (device.table_of) rows.push_back({"checksums of", device.table_of->to_string()});
  if (!device.problem.empty()) rows.push_back({"problem", device.problem});
  say("{}:{}", device.path(),
      rows.empty() ? " no gfraid label, and no md superblock of version 1.2" : "");
  say_table(rows);
}

}  // namespace

ExitCode examine(const Arguments& arguments) {
  std::vector<std::string> unreadable;
  const std::vector<DeviceMetadata> devices =
      open_available(arguments.devices, FileDisk::Access::peek, unreadable, OpenPatience());
  for (const std::string& reason : unreadable) warn("{}", reason);
  if (arguments.json) emit(json_of(devices));

  ExitCode code = unreadable.empty() ? kExitDone : kExitFailed;
  for (const DeviceMetadata& device : devices) {
    if (!arguments.json) show(device);
    if (!device.array_uuid() && !device.table_of) code = kExitFailed;
  }
  return code;
}

}  // namespace gfraid::cli
