// Opening devices and reading what they say, from a thread that may block. Nothing here writes.
// Beside what FileDisk::open counts as in use, so is a file behind a loop device, and a loop device
// whose file an array holds.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "assembly/examine.h"
#include "base/process.h"
#include "disk/file_disk.h"

namespace gfraid {

// Long enough for a disk that is awake, and short enough for someone at a terminal.
inline constexpr Duration kGlance = std::chrono::milliseconds(1500);

// How long a device may take to open and be read. They are all asked at once.
struct OpenPatience {
  Duration limit = kDefaultIoDeadline;
  const StopSignal* stop = nullptr;  // Ends the wait with an Error.
  // Whether the devices that have answered make the one at `path` worth no more than a glance.
  std::function<bool(const std::string& path, const std::vector<DeviceMetadata>& answered)>
      can_spare;
};

// Every device must open, and none may be named twice. Throws Error.
std::vector<DeviceMetadata> open_all(std::span<const std::string> paths, FileDisk::Access access,
                                     const OpenPatience& patience = {});

// Going on without a member that is in use would set the array at odds with whoever has it.
enum class IfBusy { refuse, leave_out };

// Leaves out those that are missing, unopenable or silent, with the reason in `notes`. Throws
// Error.
std::vector<DeviceMetadata> open_available(std::span<const std::string> paths,
                                           FileDisk::Access access, std::vector<std::string>& notes,
                                           const OpenPatience& patience = {kGlance},
                                           IfBusy if_busy = IfBusy::refuse);

// Whether one of the two has given up on that device, which has still not answered.
bool is_silent(const std::string& path);

}  // namespace gfraid
