#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/label.h"
#include "format/md_superblock.h"
#include "member/disk.h"

namespace gfraid {

// An array that is ready to be opened: its label, and the devices that were found for it.
struct Assembly {
  struct Seat {
    Uuid uuid;  // Of a member in the label.
    std::shared_ptr<Disk> disk;
    int next_label_copy = 0;
    std::optional<MdSuperblock> md;
  };
  struct Refusal {
    Uuid uuid;
    FailureCause cause;
  };

  Label label;
  std::vector<Seat> seats;        // Live members that are up to date, and spares.
  std::vector<Seat> returning;    // Members that were away, and are unchanged since.
  std::vector<Refusal> refusals;  // Live members that were found but cannot be used.
  bool md_has_written = false;
  bool force = false;              // The admin accepts a start that cannot vouch for every byte.
  std::vector<std::string> notes;  // For the admin: each device that was left out, and why.

  const Seat* seat_of(const Uuid& uuid) const;
  // How many slots have an active member with a seat. The array needs `data_members` of them.
  int usable_slots() const;
  // Throws Error, naming the missing slots, if there are too few.
  void require_enough_members() const;
};

}  // namespace gfraid
