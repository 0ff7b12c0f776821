// What a reshape will make of an array, and whether it can. No I/O.
#pragma once

#include <optional>
#include <vector>

#include "assembly/create.h"
#include "disk/disk.h"
#include "metadata/label_edit.h"

namespace gfraid {

// With neither, the array is to use its members' full size.
struct ReshapeRequest {
  size_t new_members = 0;
  std::optional<Layout> layout;
};

// A member, a spare or a newcomer, at its present size.
struct DiskRoom {
  std::string path;
  uint64_t size_bytes = 0;
  uint64_t data_offset = 0;
};

// Leaves the edit's newcomers to the caller. Throws Error if there is nothing to gain, or no room.
edit::BeginReshape plan_reshape(const Label& label, const ReshapeRequest& request,
                                const std::vector<DiskRoom>& disks);

// The three that follow are for a label whose frontier has reached its end.

// The units that then hold the volume.
Range occupied_slices(const Label& label);

struct TableMove {
  edit::MoveTable edit;  // Without its nonce.
  bool is_copied;        // If not, the new place overlaps the old, and the sums are computed anew.
};

// The checksums' next move on the way to their final place. Nothing once they are there.
std::optional<TableMove> plan_table_move(const Label& label);

// If the members' data changes its size, a new map goes beside the old one, which is needed until
// the label names the new. Its id is left to the caller. Throws Error if there is no room for it.
edit::FinishReshape plan_finish(const Label& label);

}  // namespace gfraid
