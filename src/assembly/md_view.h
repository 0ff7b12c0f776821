#pragma once

#include <vector>

#include "assembly/examine.h"

namespace gfraid {

// An array as md would assemble it.
struct MdView {
  const Examined* newest = nullptr;      // Its superblock speaks for the array.
  std::vector<const Examined*> in_sync;  // By slot, and null where there is none.
  bool dirty = false;

  // Looks at the superblocks of the array `uuid`, of which there must be one. Throws Error, with
  // the remedy, unless they describe a plain RAID 5 or 6 that gfraid can use.
  static MdView of(const std::vector<Examined>& devices, const Uuid& uuid);

  Geometry geometry() const;
  bool is_degraded() const;
  // For a member that `in_sync` has.
  MemberRecord record(int slot) const;
};

}  // namespace gfraid
