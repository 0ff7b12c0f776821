#pragma once

#include <vector>

#include "assembly/examine.h"

namespace gfraid {

// The slot that a superblock gives its own device. kNoSlot means a spare, and md never takes the
// array's state from a spare's superblock, however new it is.
inline int own_slot(const MdSuperblock& md) { return md.slot_of(md.member_number()); }

// An array as md would assemble it.
struct MdView {
  const DeviceMetadata* newest = nullptr;      // Its superblock gives the array's state.
  std::vector<const DeviceMetadata*> in_sync;  // By slot, and null where there is none.
  bool dirty = false;

  // The array as the superblock of `speaker` has it. Throws Error, with the remedy, unless that is
  // a plain RAID 5 or 6 that gfraid can use.
  static MdView of(const std::vector<DeviceMetadata>& devices, const DeviceMetadata& speaker);

  Geometry geometry() const;
  bool is_degraded() const;
  // `in_sync[slot]` must not be null.
  MemberRecord record(int slot) const;
};

}  // namespace gfraid
