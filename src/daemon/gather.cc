#include "daemon/gather.h"

#include <algorithm>

#include "assembly/access.h"
#include "assembly/assemble.h"
#include "assembly/claim.h"
#include "assembly/finder.h"
#include "assembly/last_resort.h"
#include "base/text.h"
#include "daemon/table_device.h"

namespace gfraid {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kSearchInterval{500};

FoundDevices await_members(const Config& config, const OpenPatience& patience) {
  const Clock::time_point deadline = Clock::now() + config.wait_for_members;
  FoundDevices found_devices = find_members(config.array_uuid, config.members, patience);
  if (found_devices.awaits_disk && Clock::now() < deadline) {
    log::warning("waiting up to {} for disks that have not appeared",
                 format_duration(config.wait_for_members));
  }
  while (found_devices.awaits_disk && Clock::now() < deadline) {
    if (patience.stop->wait_for(kSearchInterval)) throw Error("stopped while waiting for disks");
    found_devices = find_members(config.array_uuid, config.members, patience);
  }
  return found_devices;
}

// Skips members that the admin has removed, unless they may be a last resort. A device that the
// array does not count on may be in use by someone else, which is no error.
std::vector<DeviceMetadata> open_members(FoundDevices& found_devices, FileDisk::Access access,
                                         bool force, const OpenPatience& patience) {
  std::vector<std::string> needed;
  std::vector<std::string> others;
  for (const DeviceMetadata& device : found_devices.devices) {
    const MemberRecord* record = found_devices.record_of(device);
    if (record != nullptr && record->state == MemberState::removed && !force) continue;
    (found_devices.counts_on(device) ? needed : others).push_back(device.path());
  }
  std::vector<DeviceMetadata> devices =
      open_available(needed, access, found_devices.notes, patience);
  const OpenPatience less{patience.limit, patience.stop};
  std::ranges::move(open_available(others, access, found_devices.notes, less, IfBusy::leave_out),
                    std::back_inserter(devices));
  return devices;
}

// Checks the devices that the array would overwrite unasked: returning members, and spares.
void leave_out_reused_devices(Assembly& assembly, const std::vector<DeviceMetadata>& devices,
                              Duration limit) {
  const auto is_reused = [&](const OpenedMember& opened) {
    if (assembly.label.find(opened.uuid)->is_live()) return false;
    const DeviceMetadata& device = *std::ranges::find(devices, opened.disk, &DeviceMetadata::disk);
    const std::optional<std::string> why = sign_of_reuse(device, limit);
    if (why)
      assembly.notes.push_back(fmt::format("{} is left out, because {}", device.path(), *why));
    return why.has_value();
  };
  std::erase_if(assembly.returning, is_reused);
  std::erase_if(assembly.opened, is_reused);
}

}  // namespace

Assembly gather_members(const std::string& name, const Config& config, bool force,
                        const LiveMemberLookup& other_arrays, const OpenPatience& patience,
                        Host& host) {
  FoundDevices found_devices = await_members(config, patience);
  using enum FileDisk::Access;
  const std::vector<DeviceMetadata> devices = open_members(
      found_devices, config.engine.array.read_only ? read_only : read_write, force, patience);
  for (const std::string& note : found_devices.notes) log::warning("{}", note);
  if (devices.empty()) {
    throw Error(
        "no member of {} can be opened; connect them, or if they have moved, run: gfraid import "
        "DEVICE...",
        name);
  }
  if (!config.engine.array.read_only) {
    std::vector<DeviceMetadata> labelled = devices;
    std::erase_if(labelled, [](const DeviceMetadata& device) { return !device.copy; });
    require_no_live_member(labelled, other_arrays);
  }
  Assembly assembly = assemble(devices, config.array_uuid, force, host);
  leave_out_reused_devices(assembly, devices, patience.limit);
  if (force) fall_back_on_stale_members(assembly);
  assembly.require_enough_members();
  if (assembly.label.sums.place == TablePlace::elsewhere) {
    const FileDisk::Access access = config.engine.array.read_only ? read_only : read_write;
    open_table_device(assembly, config.checksum_table, access, patience);
  }
  return assembly;
}

}  // namespace gfraid
