#include "array/status.h"

#include <algorithm>

#include "array/damage.h"

namespace gfraid {
namespace {

constexpr size_t kMaxListedRows = 100;

void describe_damage(const Label& label, ArrayStatus& status) {
  const DoubtRecord doubts = doubts_worth_showing(label);
  const Placement placement = label.placement();
  const RangeSet undecided = doubts.undecided_rows();
  RangeSet all;
  for (const auto& entry : doubts.rows) all.insert(entry.second);
  status.damage = {all.size(), undecided.size(), doubts.is_merged && !all.empty()};

  for (const Range rows : undecided.ranges()) {
    for (uint64_t row = rows.begin; row < rows.end; ++row) {
      if (status.undecided_rows.size() == kMaxListedRows) return;
      std::vector<uint64_t>& offsets = status.undecided_rows.emplace_back().volume_offsets;
      for (int position = 0; position < label.geometry.data_members; ++position) {
        if (const auto offset = volume_offset_of(placement, row, position))
          offsets.push_back(*offset);
      }
    }
  }
}

}  // namespace

ArrayStatus status_of(const Label& label, bool parity_is_in_sync, int hung) {
  ArrayStatus status{.name = label.name,
                     .array_uuid = label.array_uuid,
                     .geometry = label.final_geometry(),
                     .size_bytes = label.size_bytes(),
                     .is_reshaping = label.reshape.has_value(),
                     .scrub = label.scrub,
                     .lost_bytes = list_lost_bytes(label, kMaxLostRanges).ranges()};
  if (status.lost_bytes.size() > kMaxLostRanges) status.lost_bytes.resize(kMaxLostRanges);
  describe_damage(label, status);
  if (label.sums.is_on()) {
    status.checksums = {.is_elsewhere = label.sums.place == TablePlace::elsewhere,
                        .copies = label.sums.copies};
  }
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
    return member.is_live() && member.scope == RebuildScope::new_parity;
  });
  const int spare_parities = label.active_slots() - label.geometry.data_members;
  if (label.active_slots() - failing - hung < label.geometry.slots() - (is_adding ? 1 : 0)) {
    status.state = spare_parities < 0 ? ArrayState::failed : ArrayState::degraded;
  }
  status.is_initialized = !label.has_unsynced_space &&
                          std::ranges::all_of(label.members, [](const MemberRecord& member) {
                            return member.state != MemberState::active || member.is_initialized();
                          });
  status.parity_is_in_sync = parity_is_in_sync;
  status.can_lose = parity_is_in_sync ? label.doubts.margin(spare_parities - failing - hung) : 0;
  return status;
}

}  // namespace gfraid
