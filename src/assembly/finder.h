// Finding an array's members, wherever they have moved to. It only peeks, so a device that turns
// out to be someone else's is neither locked nor written.
#pragma once

#include <string>
#include <vector>

#include "assembly/access.h"
#include "assembly/examine.h"

namespace gfraid {

// Where a member was last seen.
struct KnownMember {
  Uuid uuid;
  std::string path;
  bool operator==(const KnownMember&) const = default;
};

struct FoundDevices {
  std::vector<DeviceMetadata> devices;  // Each belongs to the array, and none is there twice.
  // Some member that the array counts on is a block device that has not appeared yet.
  bool awaits_disk = false;
  std::vector<std::string> notes;  // Why known paths could not be read.

  // The newest label on any of the devices, or null.
  const Label* label() const;
  // Null unless that label lists the device.
  const MemberRecord* record_of(const DeviceMetadata& device) const;
  // False for spares and former members, which someone may have put to another use.
  bool counts_on(const DeviceMetadata& device) const;
};

enum class Await {
  every_member,    // And every spare.
  enough_members,  // As many as the array needs to run. The rest get only kShortOpenTimeout.
};

// Tries the known paths first. If members are missing, searches the folders of those that were
// files, and all block devices if any member was one. The whole search takes at most
// `patience.limit`, and a member that the labels list as dropped gets only kShortOpenTimeout.
FoundDevices find_members(const Uuid& array_uuid, const std::vector<KnownMember>& known,
                          const OpenPatience& patience, Await await = Await::every_member);

// The stable path of every block device that could be a member.
std::vector<std::string> block_device_paths();

}  // namespace gfraid
