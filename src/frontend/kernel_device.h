#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/channel.h"
#include "frontend/frontend.h"
#include "frontend/volume.h"

namespace gfraid {

// A block device that one of the kernel's drivers makes of a volume. It is live from construction,
// and destruction waits for its requests and removes it.
//
// While it has no worker, its requests wait. So each has a *keeper*, a process that makes them fail
// once no worker can come. It learns that from its *lifeline*, whose other end only the worker and
// the keep hold.
class KernelDevice {
 public:
  KernelDevice() = default;
  KernelDevice(const KernelDevice&) = delete;
  virtual ~KernelDevice() = default;

  // Waits for the requests that have begun. Destruction then leaves the device as it is.
  virtual void hand_over() = 0;

  // Returns false if the driver cannot do that.
  virtual bool resize(const VolumeInfo& volume) = 0;
};

// In the keep: the device's name in the kernel, and the lifeline.
inline constexpr std::string_view kKeptDevice = "device";

// Runs this program anew, with `arguments`, of which the first is the keeper's name. It finds the
// lifeline as descriptor 3, and then `files`. Throws Error.
Channel start_keeper(std::vector<std::string> arguments, std::vector<int> files);

// Sets an attribute of the device's request queue, if the kernel has it.
void tune_queue(std::string_view kernel_name, std::string_view attribute, std::string_view value);

}  // namespace gfraid
