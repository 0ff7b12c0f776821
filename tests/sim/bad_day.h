#pragma once

#include <cstdint>

#include "sim/stage.h"

namespace gfraid::sim {

inline constexpr const char* kRepairCommands = "repair commands";

// One array's bad day, as the seed has it: rot, bad sectors, absent members, copies and power cuts
// beyond what its parities can bear, and an admin who tries every repair. Aborts if the engine
// makes anything worse, or hides it.
void have_a_bad_day(uint64_t seed, Tally& tally);

}  // namespace gfraid::sim
