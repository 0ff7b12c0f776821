#include "engine/status.h"

#include <algorithm>

namespace gfraid {

ArrayStatus status_of(const Label& label, bool parity_is_in_sync, int hung) {
  ArrayStatus status{.name = label.name,
                     .array_uuid = label.array_uuid,
                     .geometry = label.geometry,
                     .scrub = label.scrub,
                     .lost_bytes = label.lost_bytes.ranges()};
  int failing = 0;
  for (const MemberRecord& record : label.members) {
    status.members.push_back(
        {.record = record, .condition = record.is_failing ? Condition::failing : Condition::good});
    if (record.is_failing && record.state == MemberState::active) ++failing;
  }
  std::ranges::stable_sort(status.members, {}, [](const MemberStatus& member) {
    return std::pair(static_cast<unsigned>(member.record.slot), member.record.state);
  });

  // A parity that is still being added is not missed.
  const bool is_adding = std::ranges::any_of(label.members, [](const MemberRecord& member) {
    return member.is_live() && member.backlog == Backlog::new_parity;
  });
  const int spare_parities = label.active_slots() - label.geometry.data_members;
  if (label.active_slots() - failing - hung < label.geometry.slots() - (is_adding ? 1 : 0)) {
    status.state = spare_parities < 0 ? ArrayState::failed : ArrayState::degraded;
  }
  status.parity_is_in_sync = parity_is_in_sync;
  status.can_lose = parity_is_in_sync ? std::max(spare_parities - failing - hung, 0) : 0;
  return status;
}

}  // namespace gfraid
