#include "assembly/last_resort.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace gfraid {
namespace {

struct StaleMember {
  OpenedMember opened;
  RangeSet slices;  // In which it is out of date.
};

RangeSet stale_slices_of(const MemberRecord& member, const Label& label) {
  const bool knows_regions = member.scope == RebuildScope::written_regions &&
                             (!label.is_in_use || label.has_every_written_bit);
  RangeSet slices;
  for (uint64_t i = 0; i < label.region_count(); ++i) {
    if (!knows_regions || label.regions.written[i]) slices.insert(label.slices_of_region(i));
  }
  for (const Range done : member.rebuilt_slices(label.geometry.slices()).ranges())
    slices.erase(done);
  return slices;
}

// The least stale of each slot that has no active member, unless all of it is stale.
std::map<int, StaleMember> choose_stale_members(const Assembly& assembly) {
  const Label& label = assembly.label;
  std::map<int, StaleMember> chosen;
  for (const std::vector<OpenedMember>* members : {&assembly.opened, &assembly.returning}) {
    for (const OpenedMember& opened : *members) {
      const MemberRecord& member = *label.find(opened.uuid);
      if (member.slot == kNoSlot || label.find(member.slot, MemberState::active) != nullptr)
        continue;
      const StaleMember stale{opened, stale_slices_of(member, label)};
      const auto rival = chosen.find(member.slot);
      const uint64_t to_beat =
          rival != chosen.end() ? rival->second.slices.size() : label.geometry.slices();
      if (stale.slices.size() < to_beat) chosen.insert_or_assign(member.slot, stale);
    }
  }
  return chosen;
}

// The slices in which more than `spare` of them are stale.
RangeSet undecodable_slices(const std::map<int, StaleMember>& members, int spare) {
  std::vector<RangeSet> stale_in_more_than(spare + 1);
  for (const auto& [slot, member] : members) {
    for (int count = spare; count > 0; --count) {
      stale_in_more_than[count].insert(stale_in_more_than[count - 1].intersection(member.slices));
    }
    stale_in_more_than[0].insert(member.slices);
  }
  return stale_in_more_than[spare];
}

void put_in_doubt(Label& label, DoubtKey key, const RangeSet& slices) {
  for (const Range range : slices.ranges())
    label.doubts.rows[key].insert(label.geometry.rows_of(range));
}

// A member that has left gets a number that no record in the logs names, so that none is missed on
// it. It keeps its `left_generation` until it has had a label, in case of a cut before that.
void promote(const StaleMember& stale, Assembly& assembly) {
  Label& label = assembly.label;
  MemberRecord& member = *label.find(stale.opened.uuid);
  if (member.is_live()) {
    member.left_generation = 0;
  } else {
    int number = kMaxMembers - 1;
    while (number != member.number &&
           std::ranges::count(label.members, number, &MemberRecord::number) > 0)
      --number;
    member.number = number;
    std::erase_if(assembly.returning,
                  [&](const OpenedMember& other) { return other.uuid == member.uuid; });
    assembly.opened.push_back(stale.opened);
  }
  member.uninitialized = member.scope == RebuildScope::written_regions
                             ? std::max(member.uninitialized, Uninitialized::written_regions)
                             : Uninitialized::everything;
  member.state = MemberState::active;
  member.scope = RebuildScope::written_regions;
  member.failure = {};
  member.forget_progress();
  put_in_doubt(label, {Doubt::no_witness, member.slot}, stale.slices);
  assembly.stale_slices.insert(stale.slices);

  const uint64_t stale_bytes = stale.slices.size() * label.geometry.slice_width_bytes();
  assembly.notes.push_back(fmt::format(
      "{} serves slot {} as a last resort, {}", stale.opened.disk->info().path, member.slot,
      stale_bytes == 0 ? "and has missed no write"
                       : fmt::format("except in {} of its data, which may be out of date",
                                     format_size(stale_bytes))));
}

}  // namespace

bool fall_back_on_stale_members(Assembly& assembly) {
  Label& label = assembly.label;
  const int lacking = label.geometry.data_members - assembly.usable_slots();
  if (lacking <= 0) return false;
  const std::map<int, StaleMember> members = choose_stale_members(assembly);
  const int spare = static_cast<int>(members.size()) - lacking;
  // Too few of the intent logs are there to tell which flushed writes they hold.
  if (spare < 0 || (label.intent_epoch != 0 && !assembly.force)) return false;

  for (const auto& [slot, member] : members) promote(member, assembly);
  put_in_doubt(label, {Doubt::undecodable}, undecodable_slices(members, spare));
  // The latest sums there may have been only with the dead, and older ones would vouch for stale
  // blocks. None is believed in a region that awaits a resync.
  for (uint64_t i = 0; i < label.region_count() && label.sums.is_on(); ++i) {
    if (assembly.stale_slices.intersects(label.slices_of_region(i)))
      label.regions.unsynced[i] = true;
  }
  if (label.intent_epoch != 0) {
    assembly.notes.emplace_back(
        "writes that were flushed in its last seconds may be missing; check the file system");
  }
  return true;
}

}  // namespace gfraid
