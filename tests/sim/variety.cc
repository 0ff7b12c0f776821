#include "sim/variety.h"

#include <cstdio>

#include "sim/bad_day.h"

namespace gfraid::sim {
namespace {

// A shorter run is asked for nothing, since chance would decide.
constexpr uint64_t kCommandsInABatch = 5000;

struct Quota {
  const char* event;
  uint64_t least;  // For each batch: about half of what is usual.
};

constexpr std::array kQuotas = std::to_array<Quota>({
    {"added parities", 75},
    {"adds", 500},
    {"adds of a spare", 100},
    {"replacements", 200},
    {"members failed", 200},
    {"members failed beside a spare", 15},
    {"members removed", 25},
    {"tasks cancelled", 50},
    {"scrubs that check", 200},
    {"scrubs that heal", 500},
    {"scrubs that trust data", 50},
    {"scrubs that trust parity", 50},
    {"rotten blocks", 1500},
    {"rows with more rot than m/2", 400},
    {"bad sectors", 500},
    {"disks absent at a start", 1000},
    {"disks back at a start", 1000},
    {"members added back", 250},
    {"disks of a clone at a start", 50},
    {"disks of a clone added", 15},
    {"old copies at a start", 50},
    {"old copies added", 5},
    {"live copies at a start", 100},
    {"live copies added", 20},
    {"former members at a start", 50},
    {"former members added", 20},
    {"power cuts in rebuild", 50},
    {"power cuts in catch-up", 50},
    {"power cuts in replace", 25},
    {"power cuts in add-parity", 5},
    {"power cuts in scrub", 50},
    {"writes to a damaged row", 250},
    {"reads that failed", 250},
    {"rotten blocks healed", 250},
    {"rows that a check traced", 15},
    {"rows that a scrub left undecided", 150},
    {"rows settled by force", 10},
    {"arrays with m = 1", 20},
    {"arrays with m = 8", 5},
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
