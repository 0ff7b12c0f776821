// Opening devices and reading what they say, from a thread that may block. Nothing here writes.
// Beside what FileDisk::open counts as in use, so is a file behind a loop device, and a loop device
// whose file an array holds.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "assembly/examine.h"
#include "member/file_disk.h"

namespace gfraid {

// Every device must open, and none may be named twice. Throws Error.
std::vector<Examined> open_all(std::span<const std::string> paths, FileDisk::Access access);

// Going on without a member that is in use would set the array at odds with whoever has it.
enum class IfBusy { refuse, leave_out };

// Leaves out those that are missing or unopenable, with the reason in `notes`. Throws Error.
std::vector<Examined> open_available(std::span<const std::string> paths, FileDisk::Access access,
                                     std::vector<std::string>& notes,
                                     IfBusy if_busy = IfBusy::refuse);

}  // namespace gfraid
