// Which rebuild goes first, and which others go with it. No I/O.
//
// The *leader* is the member that raises `can_lose` soonest. A pass takes up where its rebuild has
// come to. Other members gain from the same pass, and one that has not begun begins there, and
// wraps round.
#pragma once

#include <functional>
#include <vector>

#include "format/label.h"
#include "metadata/dirty_map.h"
#include "metadata/space_map.h"

namespace gfraid {

struct RepairLeg {
  std::vector<const MemberRecord*> members;  // The leader first. None if there is nothing to do.
  Range slices;                              // They end no later than some member's rebuild does.
  uint32_t last_join = DirtyMap::kAnyJoin;   // Of those members, if they only catch up.
};

// `is_in_service` says whether a member that the label lists as rebuilding takes writes yet.
RepairLeg plan_repair(const Label& label, const DirtyMap& regions, const SpaceMap& space,
                      const std::function<bool(const Uuid&)>& is_in_service);

// The used slices that a member still lacks, be it rebuilding or about to return.
uint64_t slices_to_repair(const MemberRecord& member, const Label& label, const DirtyMap& regions,
                          const SpaceMap& space);

}  // namespace gfraid
