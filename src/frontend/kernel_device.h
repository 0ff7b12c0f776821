#pragma once

namespace gfraid {

// A block device that one of the kernel's drivers makes of a volume. It is live from construction,
// and destruction waits for its requests and removes it.
class KernelDevice {
 public:
  KernelDevice() = default;
  KernelDevice(const KernelDevice&) = delete;
  virtual ~KernelDevice() = default;
};

}  // namespace gfraid
