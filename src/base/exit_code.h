#pragma once

namespace gfraid {

// What every program exits with.
enum ExitCode : int {
  kExitDone = 0,
  kExitDegraded = 1,  // Also when damage was found.
  kExitFailed = 2,    // Also when the command was refused.
  kExitStopped = 3,
  kExitUsage = 64,
};

}  // namespace gfraid
