#pragma once

#include "sim/stage.h"

namespace gfraid::sim {

// Whether a run of bad days has had its share of each kind of event. Prints those that are so rare
// that it has proved little about them.
bool has_enough_variety(Tally tally);

}  // namespace gfraid::sim
