#include "assembly/member_plan.h"

#include <algorithm>

namespace gfraid {
namespace {

constexpr uint64_t kLargestSmallMember = 16 * kGiB;
// The checksums of a large member take at most one part in so many of its data. A little of them
// still comes out of the room, which makes up for rounding.
constexpr uint64_t kDataBytesPerTableByte = 500;
constexpr uint64_t kRoomForALargeTable = 4 * kMiB;

}  // namespace

uint64_t room_for(uint64_t disk_bytes) {
  return std::clamp(round_down(disk_bytes / 16, kMiB), 4 * kMiB, 128 * kMiB);
}

uint64_t margin_for(uint64_t disk_bytes) { return room_for(disk_bytes) / 8; }

uint64_t table_allowance(uint64_t disk_bytes, uint64_t data_bytes) {
  return disk_bytes <= kLargestSmallMember ? room_for(disk_bytes) * 3 / 8
                                           : data_bytes / kDataBytesPerTableByte;
}

// A small member keeps the room for checksums even without them, so that they can be added.
MemberPlan plan_member(uint64_t disk_bytes, Geometry geometry, bool has_checksums) {
  const uint64_t room = room_for(disk_bytes);
  const uint64_t data_bytes = round_down(disk_bytes - room, geometry.chunk_bytes);
  geometry.member_data_bytes = data_bytes;
  const bool is_small = disk_bytes <= kLargestSmallMember;
  const SumLayout sums = SumLayout::on_members(geometry, TablePlace::after_data,
                                               table_allowance(disk_bytes, data_bytes));
  const uint64_t table_bytes =
      is_small || has_checksums ? sums.share_bytes(geometry.size_bytes()) : 0;
  const uint64_t from_room = is_small ? table_bytes : std::min(table_bytes, kRoomForALargeTable);
  return {round_down(room - margin_for(disk_bytes) - from_room, kMiB),
          data_bytes - round_up(table_bytes - from_room, geometry.chunk_bytes),
          has_checksums ? sums : SumLayout{}};
}

}  // namespace gfraid
