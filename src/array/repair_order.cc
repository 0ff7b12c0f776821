#include "array/repair_order.h"

#include <algorithm>

namespace gfraid {
namespace {

bool adds_redundancy(const MemberRecord& member, const Label& label) {
  const MemberRecord* predecessor = label.find(member.slot, MemberState::active);
  return predecessor == nullptr || predecessor->is_failing;
}

bool only_catches_up(const MemberRecord* member) {
  return member->scope == RebuildScope::written_regions;
}

// A catch-up goes past most regions, which would leave holes in any other rebuild. It takes along
// only the catch-ups that add little to it. Returns the last join among them.
uint32_t keep_like_catch_ups(std::vector<const MemberRecord*>& members, const Label& label,
                             const DirtyMap& regions) {
  const uint32_t leaders_join = regions.join_of(members.front()->uuid);
  uint32_t last_join = leaders_join;
  std::erase_if(members, [&](const MemberRecord* member) {
    const uint32_t join = regions.join_of(member->uuid);
    uint64_t added = 0;
    for (uint64_t i = 0; i < label.region_count(); ++i) {
      const uint64_t slice = label.slices_of_region(i).begin;
      if (regions.is_missed(slice, join) && !regions.is_missed(slice, leaders_join)) ++added;
    }
    if (!only_catches_up(member) || added > label.region_count() / 32) return true;
    last_join = std::max(last_join, join);
    return false;
  });
  return last_join;
}

}  // namespace

uint64_t slices_to_repair(const MemberRecord& member, const Label& label, const DirtyMap& regions,
                          const SpaceMap& space) {
  const uint32_t join = regions.join_of(member.uuid);
  RangeSet lacking;
  if (!only_catches_up(&member)) lacking.insert({0, label.geometry.slices()});
  for (uint64_t i = 0; i < label.region_count() && only_catches_up(&member); ++i) {
    const Range slices = label.slices_of_region(i);
    if (member.is_live() ? regions.is_missed(slices.begin, join)
                         : regions.is_written(slices.begin)) {
      lacking.insert(slices);
    }
  }
  for (const Range done : member.rebuilt_slices(label.geometry.slices()).ranges())
    lacking.erase(done);
  uint64_t count = 0;
  for (const Range slices : lacking.ranges()) count += space.count_data_slices(slices);
  return count;
}

RepairLeg plan_repair(const Label& label, const DirtyMap& regions, const SpaceMap& space,
                      const std::function<bool(const Uuid&)>& is_in_service) {
  std::vector<const MemberRecord*> members;
  for (const MemberRecord& member : label.members) {
    if (member.state == MemberState::rebuilding && is_in_service(member.uuid))
      members.push_back(&member);
  }
  if (members.empty()) return {};

  const uint64_t slices = label.geometry.slices();
  const auto rank = [&](const MemberRecord* member) {
    return std::tuple(member->synced_slices < slices, !adds_redundancy(*member, label),
                      slices_to_repair(*member, label, regions, space), only_catches_up(member));
  };
  std::iter_swap(members.begin(), std::ranges::min_element(members, {}, rank));
  const uint32_t last_join = only_catches_up(members.front())
                                 ? keep_like_catch_ups(members, label, regions)
                                 : DirtyMap::kAnyJoin;

  const MemberRecord* guide = members.front();
  if (guide->synced_slices == 0)
    guide = std::ranges::max(members, {}, &MemberRecord::synced_slices);
  Range leg{guide->next_slice(slices), slices};
  for (const MemberRecord* member : members) {
    const uint64_t next = member->next_slice(slices);
    if (member->synced_slices == 0 || next < leg.begin) continue;
    leg.end = std::min(leg.end, next + slices - member->synced_slices);
  }
  return {members, leg, last_join};
}

}  // namespace gfraid
