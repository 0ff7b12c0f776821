// Opens devices and reads their metadata, from a thread that may block. Nothing here writes. In
// addition to what FileDisk::open refuses, a file behind a loop device counts as in use, and so
// does a loop device whose file an array holds.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "assembly/examine.h"
#include "base/process.h"
#include "disk/file_disk.h"

namespace gfraid {

// The short wait for a device that is not essential. Long enough for a disk that is awake, and
// short enough for someone at a terminal.
inline constexpr Duration kShortOpenTimeout = std::chrono::milliseconds(1500);

// How long a device may take to open and be read. All devices are opened in parallel.
struct OpenPatience {
  Duration limit = kDefaultIoDeadline;
  const StopSignal* stop = nullptr;  // Ends the wait with an Error.
  // Whether, given the devices that have answered, the one at `path` is worth only
  // kShortOpenTimeout.
  std::function<bool(const std::string& path, const std::vector<DeviceMetadata>& answered)>
      can_spare;
  // A device that is in use is so because of a dead worker's I/O. It counts as not answering.
  bool awaits_dead_worker = false;
};

// Every device must open, and none may be named twice. Throws Error.
std::vector<DeviceMetadata> open_all(std::span<const std::string> paths, FileDisk::Access access,
                                     const OpenPatience& patience = {});

// What to do about a device that is in use. Going on without a member that someone else is using
// would let the two diverge.
enum class IfBusy { refuse, leave_out };

// Leaves out the devices that are missing, cannot be opened or do not answer, with the reason in
// `notes`. Throws Error.
std::vector<DeviceMetadata> open_available(std::span<const std::string> paths,
                                           FileDisk::Access access, std::vector<std::string>& notes,
                                           const OpenPatience& patience = {kShortOpenTimeout},
                                           IfBusy if_busy = IfBusy::refuse);

// Whether open_all() or open_available() has given up on the device, and it still has not answered.
bool is_silent(const std::string& path);

}  // namespace gfraid
