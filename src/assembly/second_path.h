// One disk under two names that the kernel does not connect: two ports of a SAS disk, or two
// attachments by iSCSI, NBD or virtio. No lock shows that, and a WWID may be missing or shared, so
// only the bytes on the disk can tell.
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

// Gives those of the array with that UUID, if it runs. Throws Error if it cannot tell.
using LiveMemberLookup = std::function<std::vector<LiveMember>(const Uuid& array_uuid)>;

// Throws Error unless each device, and each of its partitions, shows that it is no live member. It
// does so by having no live member's label, or an older one than that member has now, as a mere
// copy does. Writes nothing.
void require_no_live_member(std::span<const DeviceMetadata> devices,
                            const LiveMemberLookup& lookup);

// Throws Error if two of the devices are one disk. Blank disks look alike, so this writes a
// different mark to each and reads them all. It then puts back what was there.
void require_separate_disks(std::span<const DeviceMetadata> devices);

}  // namespace gfraid
