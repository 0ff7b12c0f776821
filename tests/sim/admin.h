// The two who meddle with a running array: its admin, and bad luck. Both run on the home executor.
#pragma once

#include "sim/stage.h"

namespace gfraid::sim {

// Learns from `status` which members are sound, and whether the resync has ended.
void check_status(Stage& stage);

// Breaks disks and types commands at random until the daemon's life ends.
Task<> meddle(Stage& stage);

// Gives every slot a member, waits for the rebuilds, and scrubs until nothing is found.
Task<> nurse_to_health(Stage& stage);

}  // namespace gfraid::sim
