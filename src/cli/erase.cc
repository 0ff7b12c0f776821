// `erase`: takes the labels and the md superblock off devices that no array needs.

#include "assembly/access.h"
#include "assembly/claim.h"
#include "assembly/create.h"
#include "assembly/identity.h"
#include "base/reactor.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"
#include "daemon/config_file.h"
#include "daemon/live_members.h"

namespace gfraid::cli {
namespace {

bool has_marks(const DeviceMetadata& device) {
  return device.copy || device.later_array || device.has_marker || device.table_of ||
         (device.md && device.md->is_signed());
}

std::optional<std::string> need_of_member(const Directories& directories, const std::string& name,
                                          const DeviceMetadata& device) {
  const FoundDevices found = find_members_at_rest(ConfigFile(directories, name).load());
  const Label* label = found.label();
  if (label == nullptr) return fmt::format("no member of {} is found, so it may be one", name);
  const MemberRecord* record = found.record_of(device);
  if (found.counts_on(device))
    return fmt::format("it is a member of {0}; to give up all of that, run: gfraid destroy {0}",
                       name);
  if (record == nullptr) return std::nullopt;
  if (record->state == MemberState::spare) {
    return fmt::format("it is a spare of {0}; first run: gfraid remove {0} {1}", name,
                       record->uuid.to_string());
  }
  // To remove a member is to say that it will not come back.
  const bool is_retired =
      record->state == MemberState::removed &&
      assemble_at_rest(directories, name, found).usable_slots() >= label->geometry.data_members;
  if (is_retired || label->find(record->slot, MemberState::active) != nullptr) return std::nullopt;
  return fmt::format(
      "slot {1} of {0} is not rebuilt yet, so it may be a last resort; first run: gfraid rebuild "
      "{0} NEW-DEVICE --wait",
      name, record->slot);
}

// Why some array may need the device, if one may.
std::optional<std::string> need_of(const Directories& directories, const DeviceMetadata& device) {
  if (device.later_array) return "it is a member of an array from a later gfraid";
  const std::optional<Uuid> array = device.table_of ? device.table_of : device.array_uuid();
  if (!array) return std::nullopt;
  const std::optional<std::string> name = name_here(directories, *array);
  if (!name) return "its array has no config here, so nothing shows that it can do without it";
  if (!device.table_of) return need_of_member(directories, *name, device);
  if (!is_same_device(ConfigFile(directories, *name).load().checksum_table, device.path()))
    return std::nullopt;
  return fmt::format("it has the checksums of {0}; first run: gfraid checksums {0} off", *name);
}

}  // namespace

ExitCode erase(const Arguments& arguments) {
  const std::vector<std::string> paths = member_paths(arguments.devices);
  std::vector<DeviceMetadata> devices;
  // Read-only first, for the reason that Claim has.
  for (const auto access : {FileDisk::Access::read_only, FileDisk::Access::read_write}) {
    devices.clear();
    devices = open_all(paths, access);
    require_no_live_member(devices, ask_running_arrays(arguments.directories));
    for (const DeviceMetadata& device : devices) {
      if (device.read_error != 0)
        throw Error("{}: {}; nothing was erased", device.path(), device.problem);
      if (!has_marks(device) || arguments.force) continue;
      if (const std::optional<std::string> need = need_of(arguments.directories, device)) {
        throw Error("{} is not erased, nor any other: {}. To erase it all the same, add --force",
                    device.path(), *need);
      }
    }
  }

  Reactor reactor;
  for (const DeviceMetadata& device : devices) {
    if (!has_marks(device)) {
      say("{} has no mark of gfraid, and is left alone.", device.path());
      continue;
    }
    reactor.run(erase_marks(device));
    say("Erased {}", device.path());
  }
  return kExitDone;
}

}  // namespace gfraid::cli
