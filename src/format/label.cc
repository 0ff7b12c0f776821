#include "format/label.h"

#include <algorithm>
#include <bitset>
#include <utility>

namespace gfraid {

std::string Failure::describe() const {
  const std::string detail = describe_errno(error);
  switch (cause) {
    case FailureCause::none:
      return "";
    case FailureCause::absent:
      return "it was missing when the array started";
    case FailureCause::admin:
      return "an admin failed it";
    case FailureCause::read_error:
      return "a read failed: " + detail;
    case FailureCause::write_error:
      return "a write failed: " + detail;
    case FailureCause::flush_error:
      return "a flush failed: " + detail;
    case FailureCause::timeout:
      return "it did not answer in time";
    case FailureCause::vanished:
      return "it was deleted or unplugged";
    case FailureCause::truncated:
      return "it is smaller than it was";
    case FailureCause::outdated:
      return "it is an old copy of the member";
    case FailureCause::damaged_log:
      return "its log could not be read back";
    case FailureCause::dropped_by_md:
      return "md went on without it";
    case FailureCause::foreign:
      return "it is from a copy of the array that has run apart, or from long ago";
  }
  return "of a cause that this version does not know";
}

RangeSet MemberRecord::rebuilt_slices(uint64_t slices) const {
  const uint64_t end = first_slice + synced_slices;
  RangeSet rebuilt;
  rebuilt.insert({first_slice, std::min(end, slices)});
  if (end > slices) rebuilt.insert({0, end - slices});
  return rebuilt;
}

uint64_t Label::member_bytes() const {
  const auto end_of = [](const SumLayout& table, uint64_t offset, uint64_t volume_bytes) {
    return table.place == TablePlace::after_data ? offset + table.share_bytes(volume_bytes) : 0;
  };
  const uint64_t bytes = std::max(member_data_bytes(), end_of(sums, table_offset(), size_bytes()));
  if (!reshape) return bytes;
  return std::max(
      bytes, end_of(reshape->final_sums, reshape->final_data_bytes, final_geometry().size_bytes()));
}

Placement Label::placement() const {
  if (!reshape) return Placement(geometry);
  Geometry old = geometry;
  old.data_members = reshape->old_data_members;
  old.rotating_parities = reshape->old_rotating_parities;
  return {old, geometry, reshape->frontier, old.size_bytes()};
}

Geometry Label::final_geometry() const {
  Geometry result = geometry;
  if (reshape) result.member_data_bytes = reshape->final_data_bytes;
  return result;
}

const MemberRecord* Label::find(const Uuid& uuid) const {
  const auto found = std::ranges::find(members, uuid, &MemberRecord::uuid);
  return found == members.end() ? nullptr : &*found;
}

MemberRecord* Label::find(const Uuid& uuid) {
  return const_cast<MemberRecord*>(std::as_const(*this).find(uuid));
}

const MemberRecord* Label::find(int slot, MemberState state) const {
  for (const MemberRecord& member : members) {
    if (member.slot == slot && member.state == state) return &member;
  }
  return nullptr;
}

int Label::active_slots() const {
  return static_cast<int>(std::ranges::count(members, MemberState::active, &MemberRecord::state));
}

bool Label::is_vacant(int slot) const {
  return find(slot, MemberState::active) == nullptr &&
         find(slot, MemberState::rebuilding) == nullptr;
}

bool Label::has_sane_members() const {
  std::bitset<kMaxMembers> numbers;
  for (const MemberRecord& member : members) {
    const bool is_sane =
        member.number < kMaxMembers && !numbers[member.number] && find(member.uuid) == &member &&
        member.slot < geometry.slots() && member.state >= MemberState::active &&
        member.state <= MemberState::removed &&
        (member.slot == kNoSlot) == (member.state == MemberState::spare) &&
        (!member.is_live() || find(member.slot, member.state) == &member) &&
        member.scope <= RebuildScope::new_parity && member.synced_slices <= geometry.slices() &&
        member.first_slice < geometry.slices() &&
        (member.first_slice == 0 || member.state == MemberState::rebuilding) &&
        member.uninitialized <= Uninitialized::everything && member.data_offset >= metadata_end() &&
        member.data_offset < uint64_t{1} << 62 && member.data_offset % kBlockBytes == 0;
    if (!is_sane) return false;
    numbers.set(member.number);
  }
  return true;
}

// If the round that added the newest mark of `own` was cut off, that mark may be on that member
// alone. No data was written under it, so `own` is also tried without it.
bool Label::descends_from(const Label& own) const {
  Lineage completed = own.lineage;
  if (completed.marks.size() > 1 && completed.newest().generation > own.base_generation) {
    completed.marks.pop_back();
  }
  return lineage.continues(own.lineage, own.base_generation) ||
         lineage.continues(completed, own.base_generation);
}

bool Label::would_mislead_md() const {
  const bool has_mismatch = doubts.find({Doubt::mismatch}) != nullptr;
  for (int slot = 0; slot < geometry.md_slots(); ++slot) {
    if (doubts.find({Doubt::no_witness, slot}) != nullptr) return true;
    const MemberRecord* member = find(slot, MemberState::active);
    if (has_mismatch && (member == nullptr || !member->is_initialized())) return true;
  }
  return !lost_bytes.empty() || intent_epoch != 0 || reshape || has_displaced_zeros;
}

int Label::unused_number() const {
  for (int number = 0; number < kMaxMembers; ++number) {
    if (std::ranges::count(members, number, &MemberRecord::number) == 0) return number;
  }
  throw Error("{} already has {} members, spares included; remove one first", name, kMaxMembers);
}

void require_valid_name(const std::string& name) {
  if (is_valid_array_name(name)) return;
  throw Error(
      "\"{}\" is not an array's name: a name has 1 to 24 letters, digits, _ and -, and does not "
      "begin with -",
      name);
}

bool is_valid_array_name(std::string_view name) {
  constexpr std::string_view kAllowed =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
  return !name.empty() && name.size() <= kMaxNameLength && name[0] != '-' &&
         name.find_first_not_of(kAllowed) == std::string_view::npos;
}

}  // namespace gfraid
