#pragma once

#include <cstdint>

#include "sim/stage.h"

namespace gfraid::sim {

inline constexpr const char* kPowerCuts = "power cuts";
inline constexpr const char* kWorkerKills = "worker kills";
inline constexpr const char* kCutsInAReshape = "power cuts while a reshape is on record";

struct Campaign {
  std::optional<FlushMode> flush;  // Without it, starts change between the two modes.
  bool reshapes = false;           // The admin keeps growing the array, or changing its layout.
};

// The whole life of one array, as the seed has it: many starts, each ended by a power cut, a kill
// or a stop, and at last a calm in which it must regain full health. Aborts if a promise is broken.
void simulate(uint64_t seed, const Campaign& campaign, Tally& tally);

}  // namespace gfraid::sim
