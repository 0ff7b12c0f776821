#pragma once

#include <cstdint>

#include "sim/stage.h"

namespace gfraid::sim {

inline constexpr const char* kPowerCuts = "power cuts";
inline constexpr const char* kWorkerKills = "worker kills";

// The whole life of one array, as the seed has it: many starts, each ended by a power cut, a kill
// or a stop, and at last a calm in which it must regain full health. Aborts if a promise is broken.
// Without `flush`, it changes between the two modes.
void simulate(uint64_t seed, std::optional<FlushMode> flush, Tally& tally);

}  // namespace gfraid::sim
