// A block device from the kernel's nbd driver, for kernels without ublk. The driver is a client of
// a private Server, by way of a Relay.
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

inline constexpr std::string_view kKeeperName = "gfraid-nbd";

// Why the driver cannot be used, if it cannot.
std::optional<std::string> obstacle();

// Takes over the device that `link` has inherited, if any.
std::unique_ptr<KernelDevice> start_device(Volume& volume, std::span<Reactor* const> reactors,
                                           DeviceLink& link);

// The keeper's life. `socket` leads to the driver. All signals must be blocked, since any would end
// the device.
void keep_device(const Channel& lifeline, const FileDescriptor& device, FileDescriptor socket);

}  // namespace gfraid::nbd
