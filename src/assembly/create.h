// Creating and adopting arrays, and erasing members.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "assembly/assembly.h"
#include "assembly/examine.h"
#include "base/task.h"
#include "disk/disk.h"
#include "disk/disk_queue.h"
#include "metadata/host.h"

namespace gfraid {

enum class Layout { md, rotating };

inline int rotating_parities(Layout layout, int parity_members) {
  return layout == Layout::md ? std::min(parity_members, 2) : parity_members;
}

struct NewArray {
  std::string name;
  int parity_members = 0;
  uint32_t chunk_bytes = 64 * kKiB;
  Layout layout = Layout::md;
  bool has_checksums = true;
};

// A label with a new UUID and nothing dirty, whose log and regions suit the members.
Label new_label(const std::string& name, const Geometry& geometry,
                std::vector<MemberRecord> members, Host& host);

// Decides everything and writes nothing. The disks get their slots in order. Throws Error if the
// array is outside the limits or a disk is too small.
Assembly plan_array(const NewArray& array, const std::vector<std::shared_ptr<Disk>>& disks,
                    Host& host);

// Destroys what the disks of `plan` hold, and makes them an array whose space is all unused.
// Returns false if they could not be zeroed cheaply, in which case they are initialized in the
// background once the array runs. Throws Error if a disk fails.
Task<bool> create_array(Assembly plan, Host& host);

// Labels the members of an array from assemble_from_md(). Changes no data byte, and may be run
// again after an interruption. Throws Error if a disk fails.
Task<> adopt_array(Assembly assembly, Host& host);

// These three are durable, and throw Error if the disk fails.
Task<> write_or_throw(std::shared_ptr<Disk> disk, uint64_t offset, Blocks blocks,
                      Duration deadline = kDefaultIoDeadline);
// Erases what examine() has found of gfraid, and nothing else, since the device may hold something
// new around that.
Task<> erase_marks(DeviceMetadata device);
// Erases the labels and the md superblock.
Task<> erase_member(std::shared_ptr<Disk> disk, Duration deadline = kDefaultIoDeadline);

}  // namespace gfraid
