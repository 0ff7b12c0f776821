// A block device from the kernel's ublk driver. It starts with a queue for each reactor, and keeps
// those queues however many reactors a later worker has.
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

inline constexpr std::string_view kKeeperName = "gfraid-ublk";

// Why the driver cannot be used, if it cannot.
std::optional<std::string> obstacle();

// Takes over the device that `link` has inherited, if any.
std::unique_ptr<KernelDevice> start_device(Volume& volume, std::span<Reactor* const> reactors,
                                           DeviceLink& link);

// Removes the devices that killed daemons have left under that link.
void remove_leftovers(const DeviceLink& link);

// The keeper's life.
void keep_device(const Channel& lifeline, uint32_t id, uint64_t identity);

}  // namespace gfraid::ublk
