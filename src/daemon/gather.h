// From a config to an array that is ready to be opened.
#pragma once

#include "assembly/access.h"
#include "assembly/assembly.h"
#include "assembly/second_path.h"
#include "daemon/config.h"
#include "metadata/host.h"

namespace gfraid {

// Finds the members, waits a bounded time for late disks, and takes hold of them. Throws Error if
// one is in use under any name, if too few are there, or if a stop comes first.
Assembly gather_members(const std::string& name, const Config& config, bool force,
                        const LiveMemberLookup& other_arrays, const OpenPatience& patience,
                        Host& host);

}  // namespace gfraid
