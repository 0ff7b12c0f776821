// The simulator's campaign for P9: arrays with checksums, up to m of whose members lie.
#pragma once

#include <cstdint>

#include "sim/stage.h"

namespace gfraid::sim {

inline constexpr const char* kCorruptions = "corruptions";

// Aborts if a promise is broken.
void live_with_liars(uint64_t seed, Tally& tally);

}  // namespace gfraid::sim
