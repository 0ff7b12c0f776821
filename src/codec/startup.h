// Starts each backend, and trusts it only once it has agreed with the reference.
#pragma once

#include <functional>
#include <memory>

#include "codec/device.h"
#include "codec/load.h"

namespace gfraid::codec {

// Throws std::runtime_error if ISA-L is wrong. Only the first call does any work.
void test_isal();

struct StartedDevice {
  std::shared_ptr<Device> device;  // Works on the options' memory.
  Clock::duration round_trip{};    // The duration of an empty launch.
};

// Throws std::runtime_error, with the cause, if the device is absent, fails its self-test or misses
// the startup deadline. The options' memory is pinned only if `is_still_wanted` then says so.
StartedDevice start_device(
    const DeviceOpener& open_device, const CodecOptions& options,
    const std::function<bool()>& is_still_wanted = [] { return true; });

}  // namespace gfraid::codec
