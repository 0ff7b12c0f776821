// How a new array divides each of its members.
//
//     | labels | log | map | data and parity ............. | checksums | margin |
//                          data_offset
//
// The *room* is what a member of that size gives up for all but the data. The checksums come out of
// it on members of up to 16 GiB, and out of the data on larger ones.
#pragma once

#include <cstdint>

#include "format/geometry.h"
#include "format/sum_table.h"

namespace gfraid {

struct MemberPlan {
  uint64_t data_offset = 0;
  uint64_t data_bytes = 0;
  SumLayout sums;
};

uint64_t room_for(uint64_t disk_bytes);
// What stays unused at the end, so that a slightly smaller disk can take its place, and so that a
// stray backup of a partition table harms nothing.
uint64_t margin_for(uint64_t disk_bytes);

// What a member's share of the checksums may take, before the table makes do with fewer copies.
uint64_t table_allowance(uint64_t disk_bytes, uint64_t data_bytes);

// The disk must have its room and one chunk. Of `geometry`, the size is ignored.
MemberPlan plan_member(uint64_t disk_bytes, Geometry geometry, bool has_checksums);

}  // namespace gfraid
