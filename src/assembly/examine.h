#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/label.h"
#include "format/md_superblock.h"
#include "member/disk.h"
#include "runtime/task.h"

namespace gfraid {

// What one device says about itself.
struct Examined {
  std::shared_ptr<Disk> disk;
  std::optional<LabelCopy> copy;  // The newer of its intact labels.
  int copy_index = 0;             // Which of the two that is.
  int intact_copies = 0;
  std::optional<MdSuperblock> md;
  std::string problem;      // Why there is no label, if the cause is not simply that it has none.
  bool is_too_new = false;  // It has a label that needs a later gfraid.

  // By its label, or else by its md superblock.
  std::optional<Uuid> array_uuid() const;
};

// Reads all the devices at once, writes nothing, and throws nothing.
Task<std::vector<Examined>> examine(std::vector<std::shared_ptr<Disk>> disks);

}  // namespace gfraid
