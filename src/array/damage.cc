#include "array/damage.h"

#include <algorithm>

namespace gfraid {
namespace {

// Past so many rows, one member's blocks are listed with the rest of their slices, so that a member
// that is wrong everywhere gives one range and not a hundred million.
constexpr uint64_t kMostRowsListedByBlock = uint64_t{1} << 22;
constexpr size_t kNoLimit = ~size_t{0};

// Adds to `bytes` the data blocks of `rows`: those of one slot, or with kNoSlot all.
void add_blocks(const Placement& placement, int slot, Range rows, size_t most_ranges,
                RangeSet& bytes) {
  const uint64_t rows_per_slice = placement.geometry().rows_per_slice();
  while (rows.size() > 0 && bytes.range_count() < most_ranges) {
    const uint64_t slice = rows.begin / rows_per_slice;
    const Range whole{slice, rows.end / rows_per_slice};
    if (slot == kNoSlot && rows.begin % rows_per_slice == 0 && whole.size() > 0) {
      bytes.insert(placement.volume_bytes_of(whole));
      rows.begin = whole.end * rows_per_slice;
      continue;
    }
    const Geometry& geometry = placement.geometry_of(slice);
    const uint64_t count = std::min(rows.end, (slice + 1) * rows_per_slice) - rows.begin;
    for (int position = 0; position < geometry.data_members; ++position) {
      if (slot != kNoSlot && geometry.slot_of(slice, position) != slot) continue;
      const std::optional<uint64_t> offset = volume_offset_of(placement, rows.begin, position);
      if (offset) bytes.insert({*offset, *offset + count * kBlockBytes});
    }
    rows.begin += count;
  }
}

RangeSet blocks_of(const Label& label, int slot, const RangeSet& rows,
                   size_t most_ranges = kNoLimit) {
  const Placement placement = label.placement();
  RangeSet bytes;
  const Geometry& geometry = label.geometry;
  if (slot >= geometry.data_members + geometry.rotating_parities && !label.reshape) return bytes;
  if (most_ranges == kNoLimit && rows.size() > kMostRowsListedByBlock) slot = kNoSlot;
  for (const Range range : rows.ranges()) add_blocks(placement, slot, range, most_ranges, bytes);
  return bytes;
}

}  // namespace

std::optional<uint64_t> volume_offset_of(const Placement& placement, uint64_t row, int position) {
  const uint32_t rows = placement.geometry().rows_per_slice();
  if (position >= placement.geometry_of(row / rows).data_members) return std::nullopt;
  const std::optional<uint64_t> offset = placement.volume_offset(row / rows, position);
  return offset ? std::optional(*offset + row % rows * kBlockBytes) : std::nullopt;
}

DoubtRecord doubts_worth_showing(const Label& label) {
  DoubtRecord doubts = label.doubts;
  const auto torn = doubts.rows.find({Doubt::torn});
  for (uint64_t i = 0; i < label.region_count() && torn != doubts.rows.end(); ++i) {
    if (!label.regions.unsynced[i]) continue;
    torn->second.erase(label.geometry.rows_of(label.slices_of_region(i)));
  }
  return doubts;
}

// The ranges that were given up, the blocks that are no witnesses and cannot be decoded, and those
// of missing members in the same rows.
RangeSet list_lost_bytes(const Label& label, std::optional<size_t> about_so_many) {
  const size_t most = about_so_many.value_or(kNoLimit);
  RangeSet bytes = label.lost_bytes;
  RangeSet hopeless_rows;
  for (int slot = 0; slot < label.geometry.slots(); ++slot) {
    const RangeSet rows = label.doubts.irreplaceable_rows(slot);
    bytes.insert(blocks_of(label, slot, rows, most));
    hopeless_rows.insert(rows);
  }
  const RangeSet* undecodable = label.doubts.find({Doubt::undecodable});
  for (int slot = 0; slot < label.geometry.slots() && undecodable != nullptr; ++slot) {
    if (label.find(slot, MemberState::active) != nullptr) continue;
    bytes.insert(blocks_of(label, slot, hopeless_rows.intersection(*undecodable), most));
  }
  return bytes;
}

std::vector<DamagedRange> list_damage(const Label& label) {
  const DoubtRecord doubts = doubts_worth_showing(label);
  RangeSet every_row;
  for (const auto& entry : doubts.rows) every_row.insert(entry.second);

  using enum DamagedRange::Kind;
  std::vector<DamagedRange> list;
  for (auto [kind, bytes] :
       {std::pair(lost, list_lost_bytes(label)),
        std::pair(undecided, blocks_of(label, kNoSlot, doubts.undecided_rows())),
        std::pair(unhealed, blocks_of(label, kNoSlot, every_row))}) {
    for (const DamagedRange& worse : list) bytes.erase(worse.bytes);
    for (const Range range : bytes.ranges()) list.push_back({range, kind});
  }
  std::ranges::sort(list, {}, [](const DamagedRange& range) { return range.bytes.begin; });
  return list;
}

}  // namespace gfraid
