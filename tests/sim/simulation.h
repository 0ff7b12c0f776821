#pragma once

#include <cstdint>

#include "sim/stage.h"

namespace gfraid::sim {

inline constexpr const char* kPowerCuts = "power cuts";

// The whole life of one array, as the seed has it: many starts, each ended by a power cut, a kill
// or a stop, and at last a calm in which it must regain full health. Aborts if a promise is broken.
void simulate(uint64_t seed, Tally& tally);

}  // namespace gfraid::sim
