// A block device from the kernel's nbd driver, for kernels without ublk. The driver is a client of
// a private Server, over a socket pair.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/reactor.h"
#include "frontend/device_link.h"
#include "frontend/kernel_device.h"
#include "frontend/volume.h"

namespace gfraid::nbd {

// Why the driver cannot be used, if it cannot.
std::optional<std::string> obstacle();

std::unique_ptr<KernelDevice> start_device(Volume& volume, std::span<Reactor* const> reactors,
                                           DeviceLink& link);

}  // namespace gfraid::nbd
