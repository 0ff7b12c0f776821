#include "array/reshape_plan.h"

#include <algorithm>

#include "assembly/member_plan.h"
#include "base/text.h"
#include "journal/intent_log.h"

namespace gfraid {
namespace {

// A grown map keeps its units until it would take more than this, or than a quarter of the room.
constexpr uint64_t kMostGrownMapBytes = 4 * kMiB;

bool has_table_on_members(const Label& label) {
  return label.sums.is_on() && label.sums.place != TablePlace::elsewhere;
}

// Past its data offset, and without its margin.
uint64_t usable_bytes(const DiskRoom& disk) {
  const uint64_t taken = disk.data_offset + margin_for(disk.size_bytes);
  return disk.size_bytes - std::min(disk.size_bytes, taken);
}

Geometry new_geometry(const Label& label, const ReshapeRequest& request) {
  Geometry geometry = label.geometry;
  geometry.data_members += static_cast<int>(request.new_members);
  if (request.layout) {
    geometry.rotating_parities = rotating_parities(*request.layout, geometry.parity_members);
    if (geometry == label.geometry) {
      throw Error("{} has that layout already, so there is nothing to do", label.name);
    }
  }
  if (const std::optional<std::string> problem = geometry.problem()) {
    throw Error("{} cannot take so many members: {}", label.name, *problem);
  }
  return geometry;
}

// Divides `bytes` of each member between data, of at most `geometry`'s size, and its checksums.
void divide(uint64_t bytes, const Label& label, Geometry geometry, uint64_t disk_bytes,
            Reshape& reshape) {
  if (has_table_on_members(label)) {
    reshape.final_sums = SumLayout::on_members(
        geometry, TablePlace::after_data, table_allowance(disk_bytes, geometry.member_data_bytes),
        label.sums.sums_per_page);
    bytes -= std::min(bytes, reshape.final_sums.share_bytes(geometry.size_bytes()));
  }
  reshape.final_data_bytes =
      std::min(geometry.member_data_bytes, round_down(bytes, geometry.chunk_bytes));
}

// A new array leaves a little of its room unused, which is no reason to grow.
void require_gain(const Label& label, const Reshape& reshape, const DiskRoom& smallest) {
  const uint64_t least_gain =
      std::min(label.geometry.member_data_bytes / 4, room_for(smallest.size_bytes) / 2);
  if (reshape.final_data_bytes > label.member_bytes() + least_gain) return;
  throw Error(
      "{0} already uses all of {1}, which has {2}. Enlarge every member and spare, or replace each "
      "with a larger one; or add data members: gfraid grow {0} DEVICE...",
      label.name, smallest.path, format_size(smallest.size_bytes));
}

}  // namespace

edit::BeginReshape plan_reshape(const Label& label, const ReshapeRequest& request,
                                const std::vector<DiskRoom>& disks) {
  const Geometry& old = label.geometry;
  const DiskRoom smallest = std::ranges::min(disks, {}, usable_bytes);
  edit::BeginReshape edit{new_geometry(label, request),
                          {.old_data_members = old.data_members,
                           .old_rotating_parities = old.rotating_parities,
                           .table_offset = old.member_data_bytes,
                           .final_data_bytes = old.member_data_bytes,
                           .final_sums = label.sums}};
  Reshape& reshape = edit.reshape;
  if (request.new_members > 0) {
    const uint64_t bytes = std::max(usable_bytes(smallest), label.member_bytes());
    divide(bytes, label, edit.geometry, smallest.size_bytes, reshape);
  } else if (!request.layout) {
    Geometry larger = old;
    larger.member_data_bytes = std::min(usable_bytes(smallest), kMaxMemberDataBytes);
    divide(larger.member_data_bytes, label, larger, smallest.size_bytes, reshape);
    require_gain(label, reshape, smallest);
    reshape.frontier = old.slices();
  }
  reshape.final_sums.nonce = 0;

  Label during = label;
  during.geometry = edit.geometry;
  during.reshape = reshape;
  if (old.member_bytes_of(occupied_slices(during)).end > reshape.final_data_bytes) {
    throw Error(
        "the members of {0} are too small to hold more checksums too; first run: gfraid checksums "
        "{0} off",
        label.name);
  }
  plan_finish(during);
  return edit;
}

Range occupied_slices(const Label& label) {
  const uint64_t slices_per_unit = label.map.unit_bytes / label.geometry.slice_width_bytes();
  const uint64_t end = round_up(label.placement().final_frontier(), slices_per_unit);
  return {0, std::min(end, label.geometry.slices())};
}

// A table whose final place overlaps its present one first goes to the space that the data has
// left.
std::optional<TableMove> plan_table_move(const Label& label) {
  const Reshape& reshape = label.reshape.value();
  SumLayout present = label.sums;
  present.nonce = 0;
  const bool is_after_data = present.place == TablePlace::after_data;
  if (present == reshape.final_sums &&
      (!is_after_data || reshape.table_offset == reshape.final_data_bytes)) {
    return std::nullopt;
  }
  const auto share_at = [&label](uint64_t offset, const SumLayout& layout) {
    return Range{offset, offset + layout.share_bytes(label.size_bytes())};
  };
  const Range now = share_at(reshape.table_offset, present);
  const Range last = share_at(reshape.final_data_bytes, reshape.final_sums);
  const bool is_free = !is_after_data || !now.overlaps(last);
  const Range between =
      share_at(label.geometry.member_bytes_of(occupied_slices(label)).end, present);
  if (!is_free && between.end <= std::min(now.begin, last.begin)) {
    return TableMove{{present, between.begin}, true};
  }
  return TableMove{{reshape.final_sums, last.begin}, is_free};
}

edit::FinishReshape plan_finish(const Label& label) {
  const Geometry geometry = label.final_geometry();
  if (geometry == label.geometry) {
    return {label.map, label.log_bytes, label.table_room_bytes, label.intent_bytes};
  }

  const uint64_t room_end =
      std::min(std::ranges::min(label.members, {}, &MemberRecord::data_offset).data_offset,
               kLogOffset + kMaxLogBytes);
  const uint64_t most_bytes =
      std::max(label.map.bytes, std::min(kMostGrownMapBytes, (room_end - kLogOffset) / 4));
  MapLayout map = MapLayout::with_unit(geometry, label.map.unit_bytes);
  while (map.bytes > most_bytes) map = MapLayout::with_unit(geometry, 2 * map.unit_bytes);

  const uint64_t map_end =
      label.metadata_end() + map.bytes <= room_end ? room_end : label.map_offset();
  const uint64_t least_log_bytes =
      label.log_area().halves() > 1 || label.intent_bytes > 0 ? 2 * kMinLogBytes : kMinLogBytes;
  if (map_end < kLogOffset + least_log_bytes + map.bytes) {
    throw Error(
        "{} has too little room before its data for a second map of used space, so it cannot grow; "
        "copy its data to a new array",
        label.name);
  }
  const uint64_t log_bytes = map_end - map.bytes - kLogOffset;
  return {map, log_bytes, 0, label.intent_bytes > 0 ? IntentLog::share_of(log_bytes) : 0};
}

}  // namespace gfraid
