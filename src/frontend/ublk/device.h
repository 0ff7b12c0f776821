// A block device from the kernel's ublk driver, with a queue on each reactor.
//
// The driver's recovery feature stays off: the write cache dies with the daemon, so the device
// must die too, and the kernel then fails its requests.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/reactor.h"
#include "frontend/device_link.h"
#include "frontend/kernel_device.h"
#include "frontend/volume.h"

namespace gfraid::ublk {

// Why the driver cannot be used, if it cannot.
std::optional<std::string> obstacle();

std::unique_ptr<KernelDevice> start_device(Volume& volume, std::span<Reactor* const> reactors,
                                           DeviceLink& link);

}  // namespace gfraid::ublk
