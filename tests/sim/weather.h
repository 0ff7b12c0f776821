// Troubles that pass by themselves, on any set of disks: glitches, stalls, stuck requests, slowness
// and shortages of the host's. By P7 they cost no byte, and a member only if it misses a deadline.
#pragma once

#include "sim/stage.h"

namespace gfraid::sim {

inline constexpr const char* kPassingFaults = "passing faults";

// One trouble after another, until the daemon's life ends.
Task<> bring_bad_weather(Stage& stage);

// One trouble, short enough that a start must ride it out.
void disturb_the_start(Stage& stage);

}  // namespace gfraid::sim
