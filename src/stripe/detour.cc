#include "stripe/detour.h"

#include <array>

namespace gfraid {

Detour plan_detour(const Roster& roster, uint64_t slice, DetourLimits limits) {
  const Geometry& geometry = roster.geometry_of(slice);
  std::array<Readiness, kMaxSlots> readiness{};
  int spare_blocks = -geometry.data_members;
  for (int position = 0; position < geometry.slots(); ++position) {
    if (const Member* source = roster.source(slice, position)) {
      readiness[position] = source->health().readiness();
      ++spare_blocks;
    }
  }

  Detour detour;
  for (const Readiness worst : {Readiness::unable, Readiness::reluctant}) {
    if (worst == Readiness::reluctant && limits.only_unable) break;
    const int witnesses = worst == Readiness::reluctant || limits.always_witness ? 1 : 0;
    for (int position = 0; position < geometry.slots() && spare_blocks > witnesses; ++position) {
      if (readiness[position] != worst) continue;
      detour.avoided[position] = true;
      detour.needs_no_witness[position] = witnesses == 0;
      --spare_blocks;
    }
  }
  if (spare_blocks > 0 && !limits.only_unable) detour.needs_no_witness.reset();
  if (spare_blocks > (limits.always_witness ? 1 : 0)) detour.patience = Patience::until_silent;
  if (spare_blocks > 1 && !limits.only_unable) detour.patience = Patience::brief;
  return detour;
}

}  // namespace gfraid
