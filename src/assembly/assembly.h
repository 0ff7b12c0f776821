#pragma once

#include <string>
#include <vector>

#include "metadata/opened_array.h"

namespace gfraid {

// An array that is ready to run, with all else that was learned in finding its members.
struct Assembly : OpenedArray {
  std::vector<OpenedMember> returning;  // Members that were away, and are unchanged since.
  RangeSet stale_slices;  // Where members that serve as a last resort are out of date.
  bool md_has_written = false;
  bool force = false;              // The admin accepts a start that cannot vouch for every byte.
  std::vector<std::string> notes;  // For the admin: each device that was left out, and why.

  // How many slots have an active member whose device is open. The array needs `data_members`.
  int usable_slots() const;
  // Throws Error, naming the missing slots, if there are too few.
  void require_enough_members() const;
};

}  // namespace gfraid
