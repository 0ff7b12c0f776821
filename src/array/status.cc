#include "array/status.h"

#include <algorithm>

namespace gfraid {
namespace {

constexpr size_t kMaxListedRows = 100;

// `row` counts from the start of the members' data.
uint64_t volume_offset_of(const Geometry& geometry, uint64_t row, int position) {
  return geometry.volume_offset(row / geometry.rows_per_slice(), position) +
         row % geometry.rows_per_slice() * kBlockBytes;
}

DoubtRecord without_pending_resync(const Label& label) {
  DoubtRecord doubts = label.doubts;
  const auto torn = doubts.rows.find({Doubt::torn});
  for (uint64_t i = 0; i < label.region_count() && torn != doubts.rows.end(); ++i) {
    if (!label.regions.unsynced[i]) continue;
    torn->second.erase(label.geometry.rows_of(label.slices_of_region(i)));
  }
  return doubts;
}

void describe_damage(const Label& label, ArrayStatus& status) {
  const DoubtRecord doubts = without_pending_resync(label);
  const RangeSet undecided = doubts.undecided_rows();
  RangeSet all;
  for (const auto& entry : doubts.rows) all.insert(entry.second);
  status.damage = {all.size(), undecided.size(), doubts.is_merged && !all.empty()};

  for (const Range rows : undecided.ranges()) {
    for (uint64_t row = rows.begin; row < rows.end; ++row) {
      if (status.undecided_rows.size() == kMaxListedRows) return;
      std::vector<uint64_t>& offsets = status.undecided_rows.emplace_back().volume_offsets;
      for (int position = 0; position < label.geometry.data_members; ++position) {
        offsets.push_back(volume_offset_of(label.geometry, row, position));
      }
    }
  }
}

// Adds to `bytes` the volume ranges of the slot's data blocks in `rows`, while the list has room.
void add_blocks(const Geometry& geometry, int slot, Range rows, RangeSet& bytes) {
  for (uint64_t row = rows.begin; row < rows.end && bytes.range_count() < kMaxLostRanges;) {
    const uint64_t end = std::min(rows.end, round_up(row + 1, geometry.rows_per_slice()));
    for (int position = 0; position < geometry.data_members; ++position) {
      if (geometry.slot_of(row / geometry.rows_per_slice(), position) != slot) continue;
      const uint64_t offset = volume_offset_of(geometry, row, position);
      bytes.insert({offset, offset + (end - row) * kBlockBytes});
    }
    row = end;
  }
}

// The ranges that were given up, and the blocks that a rebuild had to leave out.
std::vector<Range> list_lost_bytes(const Label& label) {
  const Geometry& geometry = label.geometry;
  RangeSet bytes = label.lost_bytes;
  for (int slot = 0; slot < geometry.data_members + geometry.rotating_parities; ++slot) {
    for (const Range rows : label.doubts.irreplaceable_rows(slot).ranges()) {
      add_blocks(geometry, slot, rows, bytes);
    }
  }
  return bytes.ranges();
}

}  // namespace

ArrayStatus status_of(const Label& label, bool parity_is_in_sync, int hung) {
  ArrayStatus status{.name = label.name,
                     .array_uuid = label.array_uuid,
                     .geometry = label.geometry,
                     .scrub = label.scrub,
                     .lost_bytes = list_lost_bytes(label)};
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
