// Works out from the devices' metadata which array they make up. These functions do no I/O.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assembly/assembly.h"
#include "assembly/examine.h"
#include "metadata/host.h"

namespace gfraid {

// Finds the newest label of the array `array_uuid`, or of the only array among `devices`, and
// the device of each member; the rest are left out with a note. It notices if md has been writing.
//
// Throws Error if there is no such label or if using the array would be unsafe. `force` overrides
// three refusals: members that have gone separate ways, a set that is older than one which has run
// on this host, and an array that md left both dirty and degraded. Too few members is not an error
// here: see Assembly::usable_slots().
Assembly assemble(const std::vector<DeviceMetadata>& devices, std::optional<Uuid> array_uuid,
                  bool force, Host& host);

enum class MdPurpose {
  adopt,
  read,
  salvage,  // Read, even if it is both dirty and degraded.
};

// Treats `devices` as a Linux md RAID 5 or 6, whatever labels they have. Throws Error, with the
// mdadm command that would help if there is one, for an array that gfraid cannot take.
Assembly assemble_from_md(const std::vector<DeviceMetadata>& devices, const std::string& name,
                          MdPurpose purpose, Host& host);

}  // namespace gfraid
