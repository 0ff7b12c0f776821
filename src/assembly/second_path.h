// Detects one disk under two names that the kernel does not connect: two ports of a SAS disk, or
// two attachments by iSCSI, NBD or virtio. No lock shows that, and a WWID may be missing or shared,
// so only the bytes on the disk can tell.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "assembly/examine.h"

namespace gfraid {

// A member or spare that a running array has open.
struct LiveMember {
  std::string array_name;
  Uuid uuid;
  int slot = kNoSlot;
  std::string path;
};

// Returns the live members of that array, if it runs. Throws Error if it cannot tell.
using LiveMemberLookup = std::function<std::vector<LiveMember>(const Uuid& array_uuid)>;

// Throws Error if a device, or one of its partitions, may be a live member. A device passes if it
// has no live member's label, or if its label is older than that member's current one, which shows
// that it is a mere copy. Writes nothing.
void require_no_live_member(std::span<const DeviceMetadata> devices,
                            const LiveMemberLookup& lookup);

// Throws Error if two of the devices are one disk. Blank disks look alike, so this writes a
// different mark to each and reads them all. It then puts back what was there.
void require_separate_disks(std::span<const DeviceMetadata> devices);

}  // namespace gfraid
