#pragma once

#include "sim/stage.h"

namespace gfraid::sim {

// Makes that many random requests, or fewer if the daemon's life ends, and has the oracle check
// each.
Task<> be_a_client(Stage& stage, int requests);

// Reads and checks the whole volume. With `pin`, it must stay as it is found.
Task<> read_everything(Stage& stage, bool pin);

// Durably, as in a restore from a backup.
Task<> write_everything(Stage& stage);

}  // namespace gfraid::sim
