// Which devices the running arrays have open, as their daemons tell it.
#pragma once

#include <string>
#include <vector>

#include "config/directories.h"
#include "control/report.h"
#include "devices/second_path.h"

namespace gfraid {

std::vector<LiveMember> live_members_of(const Report& report);

// Asks the daemons in the run folder, but for that of `own_name`, whose lock the caller may hold.
LiveMemberLookup ask_running_arrays(const Directories& directories,
                                    const std::string& own_name = "");

}  // namespace gfraid
