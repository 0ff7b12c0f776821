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

Sighting await_members(const Config& config, const StopSignal& stop) {
  const Clock::time_point deadline = Clock::now() + config.wait_for_members;
  Sighting sighting = find_members(config.array_uuid, config.members);
  if (sighting.awaits_disk && Clock::now() < deadline) {
    log::warning("waiting up to {} for disks that have not appeared",
                 format_duration(config.wait_for_members));
  }
  while (sighting.awaits_disk && Clock::now() < deadline) {
    if (stop.wait_for(kSearchInterval)) throw Error("stopped while waiting for disks");
    sighting = find_members(config.array_uuid, config.members);
  }
  return sighting;
}

// A member that the admin has removed is not the array's to take.
std::vector<std::string> paths_to_open(const Sighting& sighting) {
  std::vector<std::string> paths;
  for (const Examined& device : sighting.devices) {
    const MemberRecord* record =
        device.copy ? sighting.label()->find(device.copy->member_uuid) : nullptr;
    if (record == nullptr || record->state != MemberState::removed) paths.push_back(device.path());
  }
  return paths;
}

void leave_out_reused_members(Assembly& assembly, const std::vector<Examined>& devices) {
  std::erase_if(assembly.returning, [&](const Assembly::Seat& seat) {
    const Examined& device = *std::ranges::find(devices, seat.disk, &Examined::disk);
    std::string why;
    try {
      if (const auto contents = new_contents_of(device)) why = "it now holds " + *contents;
    } catch (const Error& error) {
      why = error.what();
    }
    if (why.empty()) return false;
    assembly.notes.push_back(fmt::format("{} is left out, because {}", device.path(), why));
    return true;
  });
}

}  // namespace

Assembly gather_members(const std::string& name, const Config& config, bool force,
                        const StopSignal& stop, Host& host) {
  Sighting sighting = await_members(config, stop);
  using enum FileDisk::Access;
  const std::vector<Examined> devices =
      open_available(paths_to_open(sighting),
                     config.engine.array.read_only ? read_only : read_write, sighting.notes);
  for (const std::string& note : sighting.notes) log::warning("{}", note);
  if (devices.empty()) {
    throw Error(
        "no member of {} can be opened; connect them, or if they have moved, run: gfraid import "
        "DEVICE...",
        name);
  }
  Assembly assembly = assemble(devices, config.array_uuid, force, host);
  assembly.require_enough_members();
  leave_out_reused_members(assembly, devices);
  return assembly;
}

}  // namespace gfraid
