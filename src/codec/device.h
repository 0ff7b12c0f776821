// All that the codec asks of a GPU. Any call may throw std::runtime_error, or never return; after
// either, no further call is started, and the GPU may still write to the outputs it was given. Only
// a device that throws GpuTaken as it starts is still closed.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "gfraid/codec.h"
#include "kernels/launch_plan.h"

namespace gfraid::codec {

// Nothing is wrong with the GPU, but other programs have its memory, or are to have it alone.
class GpuTaken : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Device {
 public:
  // One for each launch in flight: on each of two streams, one launch runs and the next is queued.
  static constexpr int kWorkers = 4;
  // The most sums that the plans of one run() may ask for: those of 512 MiB.
  static constexpr size_t kMaxSums = size_t{128} << 10;

  // Makes no call to the GPU, and so cannot hang. close() releases the resources.
  virtual ~Device() = default;

  virtual std::string name() const = 0;

  // Pins the memory that plans refer to from now on, and unpins any earlier memory.
  virtual void work_on(std::span<std::byte> memory) = 0;

  // Sleeps until the outputs are written. Concurrent calls must differ in `worker`. Returns the
  // plans' sums, in memory of the device's own, which is valid until that worker's next call.
  virtual const uint32_t* run(int worker, std::span<const kernels::LaunchPlan> plans) = 0;

  // Whether an empty launch ends as soon as on a GPU that no other program is using. It does not
  // wait for longer than that. One call at a time, which may be beside those of run().
  virtual bool answers_promptly() = 0;

  // Unpins the memory, and releases the GPU's resources.
  virtual void close() = 0;
};

using DeviceOpener = std::function<std::shared_ptr<Device>(const CodecOptions& options)>;

std::shared_ptr<Device> open_cuda_device(const CodecOptions& options);

// gfraid::open_codec, for any kind of device.
std::unique_ptr<Codec> open_codec_on(const DeviceOpener& open_device, const CodecOptions& options);

}  // namespace gfraid::codec
