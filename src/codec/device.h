// All that the codec asks of a GPU. Any call may throw std::runtime_error, or never return; after
// either, no further call is started, and the GPU may still write to the outputs it was given.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "gfraid/codec.h"
#include "kernels/launch_plan.h"

namespace gfraid::codec {

class Device {
 public:
  // Launches in flight: two that run, and behind each one that starts without the host's help.
  static constexpr int kLanes = 4;

  // Leaves the GPU alone, and so cannot hang.
  virtual ~Device() = default;

  virtual std::string name() const = 0;

  // Pins the memory that plans refer to from now on, and lets go of any earlier one.
  virtual void work_on(std::span<std::byte> memory) = 0;

  // Sleeps until the outputs are written. Each lane may be in use by one thread.
  virtual void run(int lane, std::span<const kernels::LaunchPlan> plans) = 0;

  // Gives back all that it holds.
  virtual void close() = 0;
};

// `gpu` is as in CodecOptions.
using DeviceOpener = std::function<std::shared_ptr<Device>(const std::string& gpu)>;

std::shared_ptr<Device> open_cuda_device(const std::string& gpu);

// gfraid::open_codec, for any kind of device.
std::unique_ptr<Codec> open_codec_on(const DeviceOpener& open_device, const CodecOptions& options);

}  // namespace gfraid::codec
