#include "daemon/gather.h"

#include <algorithm>

#include "assembly/assemble.h"
#include "base/text.h"
#include "devices/access.h"
#include "devices/claim.h"
#include "devices/finder.h"

namespace gfraid {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kSearchInterval{500};

Sighting await_members(const Config& config, const OpenPatience& patience) {
  const Clock::time_point deadline = Clock::now() + config.wait_for_members;
  Sighting sighting = find_members(config.array_uuid, config.members, patience);
  if (sighting.awaits_disk && Clock::now() < deadline) {
    log::warning("waiting up to {} for disks that have not appeared",
                 format_duration(config.wait_for_members));
  }
  while (sighting.awaits_disk && Clock::now() < deadline) {
    if (patience.stop->wait_for(kSearchInterval)) throw Error("stopped while waiting for disks");
    sighting = find_members(config.array_uuid, config.members, patience);
  }
  return sighting;
}

// A member that the admin has removed is not the array's to take. Nor does it matter if someone
// else has a device that the array does not count on.
std::vector<Examined> open_members(Sighting& sighting, FileDisk::Access access,
                                   const OpenPatience& patience) {
  std::vector<std::string> needed;
  std::vector<std::string> others;
  for (const Examined& device : sighting.devices) {
    const MemberRecord* record = sighting.record_of(device);
    if (record != nullptr && record->state == MemberState::removed) continue;
    (sighting.counts_on(device) ? needed : others).push_back(device.path());
  }
  std::vector<Examined> devices = open_available(needed, access, sighting.notes, patience);
  std::ranges::move(open_available(others, access, sighting.notes, patience, IfBusy::leave_out),
                    std::back_inserter(devices));
  return devices;
}

// Those that the array would overwrite without being asked: members that return, and spares.
void leave_out_reused_devices(Assembly& assembly, const std::vector<Examined>& devices,
                              Duration limit) {
  const auto is_reused = [&](const Assembly::Seat& seat) {
    if (assembly.label.find(seat.uuid)->is_live()) return false;
    const Examined& device = *std::ranges::find(devices, seat.disk, &Examined::disk);
    const std::optional<std::string> why = sign_of_reuse(device, limit);
    if (why)
      assembly.notes.push_back(fmt::format("{} is left out, because {}", device.path(), *why));
    return why.has_value();
  };
  std::erase_if(assembly.returning, is_reused);
  std::erase_if(assembly.seats, is_reused);
}

}  // namespace

Assembly gather_members(const std::string& name, const Config& config, bool force,
                        const LiveMemberLookup& other_arrays, const StopSignal& stop, Host& host) {
  const OpenPatience patience{config.engine.array.timing.io_deadline, &stop};
  Sighting sighting = await_members(config, patience);
  using enum FileDisk::Access;
  const std::vector<Examined> devices =
      open_members(sighting, config.engine.array.read_only ? read_only : read_write, patience);
  for (const std::string& note : sighting.notes) log::warning("{}", note);
  if (devices.empty()) {
    throw Error(
        "no member of {} can be opened; connect them, or if they have moved, run: gfraid import "
        "DEVICE...",
        name);
  }
  if (!config.engine.array.read_only) {
    std::vector<Examined> labelled = devices;
    std::erase_if(labelled, [](const Examined& device) { return !device.copy; });
    require_no_live_member(labelled, other_arrays);
  }
  Assembly assembly = assemble(devices, config.array_uuid, force, host);
  assembly.require_enough_members();
  leave_out_reused_devices(assembly, devices, patience.limit);
  return assembly;
}

}  // namespace gfraid
