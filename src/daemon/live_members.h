// Which devices the running arrays have open, as their daemons tell it.
#pragma once

#include <string>
#include <vector>

#include "assembly/second_path.h"
#include "daemon/directories.h"
#include "daemon/report.h"

namespace gfraid {

std::vector<LiveMember> live_members_of(const Report& report);

// Asks the daemons in the run folder. Skips the array `own_name`, whose lock the caller may hold.
LiveMemberLookup ask_running_arrays(const Directories& directories,
                                    const std::string& own_name = "");

}  // namespace gfraid
