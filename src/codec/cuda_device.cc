// The kernel reads and writes pinned host memory directly: nothing is staged, and no GPU memory is
// used. Nothing here changes a setting of the CUDA context, which the program may share.
#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>

#include "codec/cuda_calls.h"
#include "codec/device.h"
#include "kernels/apply.h"

namespace gfraid::codec {
namespace {

// With two streams, one kernel keeps PCIe busy while the other starts or ends.
constexpr int kStreams = 2;

// This many thread blocks saturate PCIe 5 x16; more only add latency.
constexpr int kMaxBlocks = 16;

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int number) : number_(number) {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, number), "querying the GPU");
    name_ = properties.name;
    if (properties.canMapHostMemory == 0 || properties.hostRegisterSupported == 0) {
      throw std::runtime_error(name_ + " cannot work on a program's own memory");
    }
    // A block takes one multiprocessor, and three quarters of those are left to others.
    blocks_ = std::clamp(properties.multiProcessorCount / 4 / kStreams, 1, kMaxBlocks);

    select();
    for (cudaStream_t& stream : streams_) {
      check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    }
    for (cudaEvent_t& event : events_) {
      check_cuda(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
                 "creating an event");
    }
    check_cuda(cudaHostAlloc(&sums_, kWorkers * kMaxSums * sizeof(uint32_t), cudaHostAllocMapped),
               "pinning memory for the GPU");
  }

  std::string name() const override { return name_; }

  void work_on(std::span<std::byte> memory) override {
    select();
    unpin();
    check_cuda(cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterMapped),
               "pinning memory for the GPU");
    pinned_ = memory.data();
    check_cuda(cudaHostGetDevicePointer(&mapped_, pinned_, 0), "mapping memory for the GPU");
  }

  const uint32_t* run(int worker, std::span<const kernels::LaunchPlan> plans) override {
    select();
    uint32_t* sums = static_cast<uint32_t*>(sums_) + worker * kMaxSums;
    enqueue(plans, sums, events_[worker]);
    check_cuda(cudaEventSynchronize(events_[worker]), "the GPU's kernel");
    return sums;
  }

  void close() override {
    select();
    unpin();
    cudaFreeHost(sums_);
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
  }

 private:
  // CUDA keeps the current device for each thread, so every method selects it first.
  void select() const { check_cuda(cudaSetDevice(number_), "starting the GPU"); }

  void unpin() {
    if (pinned_ != nullptr) check_cuda(cudaHostUnregister(pinned_), "unpinning memory");
    pinned_ = nullptr;
  }

  void enqueue(std::span<const kernels::LaunchPlan> plans, uint32_t* sums, cudaEvent_t done) {
    const std::lock_guard lock(mutex_);
    cudaStream_t stream = streams_[next_stream_++ % kStreams];
    for (const kernels::LaunchPlan& plan : plans) {
      check_cuda(kernels::launch_apply(plan, mapped_, sums, blocks_, stream), "launching a kernel");
    }
    check_cuda(cudaEventRecord(done, stream), "launching a kernel");
  }

  const int number_;
  std::string name_;
  int blocks_ = 0;
  void* pinned_ = nullptr;
  void* mapped_ = nullptr;  // The GPU's address for pinned_, which need not be the host's.
  void* sums_ = nullptr;    // CUDA allocated it, so the GPU has it at the same address.
  std::array<cudaEvent_t, kWorkers> events_{};
  std::array<cudaStream_t, kStreams> streams_{};
  std::mutex mutex_;  // Keeps other workers from enqueuing between a launch and its event.
  unsigned next_stream_ = 0;
};

}  // namespace

std::shared_ptr<Device> open_cuda_device(const std::string& gpu) {
  return std::make_shared<CudaDevice>(find_gpu(gpu));
}

}  // namespace gfraid::codec
