#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "assembly/assembly.h"
#include "base/task.h"
#include "disk/disk_queue.h"
#include "format/label.h"
#include "format/md_superblock.h"

namespace gfraid {

// What one device says about itself.
struct DeviceMetadata {
  std::shared_ptr<Disk> disk;
  std::optional<LabelCopy> copy;  // The newer of its intact labels.
  int copy_index = 0;             // Which of the two that is.
  int intact_copies = 0;
  std::optional<MdSuperblock> md;  // Of version 1.2; or if it has nothing else, of 1.1 or 1.0.
  bool has_marker = false;
  bool has_lockless_bitmap = false;
  std::optional<Uuid> table_of;  // The array whose checksums it begins with.
  bool begins_blank = false;     // It has no label or superblock, and its first block is zeros.
  std::string problem;  // Why there is no label, if the cause is not simply that it has none.
  Errno read_error = 0;
  // The array that its label names, if that label needs a later gfraid.
  std::optional<Uuid> later_array;

  // The array that the device belongs to, by its label, or else by its md superblock.
  std::optional<Uuid> array_uuid() const;
  // Throws Error if the device shows that a later gfraid has run `array`.
  void require_known_format(const Uuid& array) const;
  const std::string& path() const { return disk->info().path; }
  // As the device of the member `uuid`.
  OpenedMember as_member(const Uuid& uuid) const {
    return {uuid, disk, copy ? 1 - copy_index : 0, md, has_marker};
  }
};

// Reads all the devices at once, writes nothing, and throws nothing. `deadline` is for each read.
Task<std::vector<DeviceMetadata>> examine(std::vector<std::shared_ptr<Disk>> disks,
                                          Duration deadline = kDefaultIoDeadline);

// The label to trust among those of the array's devices, or null if none has one. Labels whose
// history includes the mark `known` (Rule 19) are preferred to all others.
const Label* newest_label(const std::vector<DeviceMetadata>& devices, const Uuid& array_uuid,
                          const std::optional<Mark>& known = {});

// Whether a device with the label `own` is `member` as `label` last knew it: not an older copy,
// and not one that has been part of another history since.
bool is_unchanged_since_it_left(const Label& label, const MemberRecord& member, const Label& own);

}  // namespace gfraid
