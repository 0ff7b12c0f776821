#pragma once

#include <vector>

#include "assembly/examine.h"

namespace gfraid {

// The slot that a superblock gives its own device. With kNoSlot that is a spare, whose superblock
// md never lets speak for the array, however new it is.
inline int own_slot(const MdSuperblock& md) { return md.slot_of(md.member_number()); }

// An array as md would assemble it.
struct MdView {
  const DeviceMetadata* newest = nullptr;      // Its superblock speaks for the array.
  std::vector<const DeviceMetadata*> in_sync;  // By slot, and null where there is none.
  bool dirty = false;

  // The array as the superblock of `speaker` has it. Throws Error, with the remedy, unless that is
  // a plain RAID 5 or 6 that gfraid can use.
  static MdView of(const std::vector<DeviceMetadata>& devices, const DeviceMetadata& speaker);

  Geometry geometry() const;
  bool is_degraded() const;
  // For a member that `in_sync` has.
  MemberRecord record(int slot) const;
};

}  // namespace gfraid
