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

// Leaves out those that are missing or unopenable, with the reason in `notes`. One that is in use
// is an Error, since going on without it would set the array at odds with whoever has it.
std::vector<Examined> open_available(std::span<const std::string> paths, FileDisk::Access access,
                                     std::vector<std::string>& notes);

}  // namespace gfraid
