#pragma once

namespace gfraid::codec {

enum Order : int { kHold, kRelease, kTrap };

// Fills every multiprocessor of GPU 0, so that no other kernel of this process can start, until the
// returned order is changed or ten seconds have passed.
volatile Order& occupy_gpu();

}  // namespace gfraid::codec
