// What a supervisor and its workers tell each other, by way of the keep (base/keep.h). A reload
// puts two versions of gfraidd on the two sides, so a change to any item of the keep needs a new
// kKeepVersion.
#pragma once

#include <string_view>

namespace gfraid::kept {

inline constexpr std::string_view kKeepVersion = "gfraidd keep 1";

// From the supervisor:

inline constexpr std::string_view kLock = "run lock";
inline constexpr std::string_view kInstalledPath = "installed path";  // Of gfraidd.
inline constexpr std::string_view kRestarts = "restarts";
inline constexpr std::string_view kDeath = "death";  // How the last worker died, until one serves.
inline constexpr std::string_view kReloading = "reloading";  // Take the config from its file.
inline constexpr std::string_view kReloadProblem = "reload problem";

// From a worker, for the next:

inline constexpr std::string_view kProgram = "program";    // The gfraidd that can read kHandover.
inline constexpr std::string_view kHandover = "handover";  // Until the array has stopped cleanly.
inline constexpr std::string_view kConfig = "config";      // The one in force.
inline constexpr std::string_view kPause = "pause";        // Of which kind of task, or "all".
inline constexpr std::string_view kRateLimit = "rate limit";

// From a worker, for the supervisor:

inline constexpr std::string_view kPulse = "pulse";  // The seconds within which the next will come.
inline constexpr std::string_view kServing = "serving";
inline constexpr std::string_view kStopping = "stopping";    // For good, whoever has to finish it.
inline constexpr std::string_view kLingering = "lingering";  // It is done, but may never exit.
// At most one of the next four. Without any, it has died. The last two have the reason as text.
inline constexpr std::string_view kStopped = "stopped";
inline constexpr std::string_view kHandedOver = "handed over";
inline constexpr std::string_view kRefused = "refused";  // It could not start.
inline constexpr std::string_view kFailed = "failed";    // Answered writes may be lost.

}  // namespace gfraid::kept
