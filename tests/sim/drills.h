// Short seeded scenes, each for a rule that random lives seldom put to the test.
#pragma once

#include <cstdint>

namespace gfraid::sim {

// Ends the process at a violation.
void run_drills(uint64_t seed);

}  // namespace gfraid::sim
