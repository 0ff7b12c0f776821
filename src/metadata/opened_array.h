#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "disk/disk.h"
#include "format/label.h"
#include "format/md_superblock.h"

namespace gfraid {

// The open device of a member that the label lists.
struct OpenedMember {
  Uuid uuid;
  std::shared_ptr<Disk> disk;
  int next_label_copy = 0;  // Which of its two copies of the label to overwrite next.
  std::optional<MdSuperblock> md;
  bool has_marker = false;  // In the place of that.
};

// A member whose device was found, but cannot be used.
struct RefusedMember {
  Uuid uuid;
  FailureCause cause;
};

// What an array's metadata starts from: its label, and the devices that were found for it.
struct OpenedArray {
  Label label;
  std::vector<OpenedMember> opened;     // Live members that are up to date, and spares.
  std::vector<RefusedMember> refusals;  // Among the live members.
  std::shared_ptr<Disk> table_device;   // Of checksums that lie elsewhere, if it is at hand.

  // Null if that member's device is not open.
  const OpenedMember* find_opened(const Uuid& uuid) const {
    const auto found = std::ranges::find(opened, uuid, &OpenedMember::uuid);
    return found == opened.end() ? nullptr : &*found;
  }
};

}  // namespace gfraid
