#include "sim/variety.h"

#include <cstdio>

#include "sim/bad_day.h"

namespace gfraid::sim {
namespace {

// A shorter run is asked for nothing, since chance would decide.
constexpr uint64_t kCommandsInABatch = 5000;

struct Quota {
  const char* event;
  uint64_t least;  // For each batch: a little under half of what is usual.
};

constexpr std::array kQuotas = std::to_array<Quota>({
    {"added parities", 80},
    {"adds", 500},
    {"adds of a spare", 90},
    {"replacements", 200},
    {"members failed", 100},
    {"members failed beside a spare", 40},
    {"members removed", 30},
    {"tasks cancelled", 50},
    {"scrubs that check", 100},
    {"scrubs that heal", 600},
    {"scrubs that trust data", 60},
    {"scrubs that trust parity", 60},
    {"rotten blocks", 1000},
    {"rows with more rot than m/2", 400},
    {"bad sectors", 400},
    {"disks absent at a start", 1000},
    {"disks back at a start", 900},
    {"members added back", 200},
    {"disks of a clone at a start", 100},
    {"disks of a clone added", 20},
    {"old copies at a start", 80},
    {"old copies added", 10},
    {"live copies at a start", 90},
    {"live copies added", 20},
    {"former members at a start", 90},
    {"former members added", 20},
    {"power cuts in rebuild", 50},
    {"power cuts in catch-up", 50},
    {"power cuts in replace", 20},
    {"power cuts in add-parity", 9},
    {"power cuts in scrub", 80},
    {"writes to a damaged row", 200},
    {"reads that failed", 300},
    {"rotten blocks healed", 400},
    {"rows that a check traced", 10},
    {"rows that a scrub left undecided", 100},
    {"rows settled by force", 30},
    {"arrays with m = 1", 20},
    {"arrays with m = 8", 8},
});

}  // namespace

bool has_enough_variety(Tally tally) {
  const uint64_t batches = tally[kRepairCommands] / kCommandsInABatch;
  bool is_enough = true;
  for (const auto& [event, least] : kQuotas) {
    if (tally[event] >= batches * least) continue;
    fmt::print(stderr, "too few {}: {}, not {}\n", event, tally[event], batches * least);
    is_enough = false;
  }
  return is_enough;
}

}  // namespace gfraid::sim
