// The kernel reads and writes pinned host memory directly: nothing is staged, and no GPU memory is
// used.
#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>

#include "codec/cuda_calls.h"
#include "codec/cuda_context.h"
#include "codec/device.h"
#include "codec/load.h"
#include "kernels/apply.h"

namespace gfraid::codec {
namespace {

// With two streams, one kernel keeps PCIe busy while the other starts or ends.
constexpr int kStreams = 2;

// This many thread blocks saturate PCIe 5 x16; more only add latency.
constexpr int kMaxBlocks = 16;

// An empty launch takes some tens of microseconds, and up to 2.5 ms behind another program.
constexpr std::chrono::microseconds kPromptAnswer{400};

class CudaDevice final : public Device {
 public:
  CudaDevice(const cudaDeviceProp& properties, CudaContext context)
      : context_(context),
        name_(properties.name),
        // A block takes one multiprocessor, and three quarters of those are left to others.
        blocks_(std::clamp(properties.multiProcessorCount / 4 / kStreams, 1, kMaxBlocks)) {
    context_.make_current();
    check_cuda(cudaStreamCreateWithFlags(&probe_stream_, cudaStreamNonBlocking),
               "creating a stream");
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
    context_.make_current();
    unpin();
    check_cuda(cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterMapped),
               "pinning memory for the GPU");
    pinned_ = memory.data();
    check_cuda(cudaHostGetDevicePointer(&mapped_, pinned_, 0), "mapping memory for the GPU");
  }

  const uint32_t* run(int worker, std::span<const kernels::LaunchPlan> plans) override {
    context_.make_current();
    uint32_t* sums = static_cast<uint32_t*>(sums_) + worker * kMaxSums;
    enqueue(plans, sums, events_[worker]);
    check_cuda(cudaEventSynchronize(events_[worker]), "the GPU's kernel");
    return sums;
  }

  // It polls, and reads the clock before it asks, so a thread that is preempted blames nobody.
  bool answers_promptly() override {
    static constexpr kernels::LaunchPlan kNothing{};
    context_.make_current();
    if (!probe_has_ended()) return false;
    check_cuda(kernels::launch_apply(kNothing, mapped_, nullptr, 1, probe_stream_),
               "launching a kernel");
    const Clock::time_point due = Clock::now() + kPromptAnswer;
    for (bool is_late = false; !is_late;) {
      is_late = Clock::now() > due;
      if (probe_has_ended()) return true;
    }
    return false;
  }

  void close() override {
    context_.make_current();
    unpin();
    cudaFreeHost(sums_);
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
    cudaStreamDestroy(probe_stream_);
    context_.close();
  }

 private:
  bool probe_has_ended() const {
    const cudaError_t result = cudaStreamQuery(probe_stream_);
    if (result != cudaErrorNotReady) check_cuda(result, "the GPU's kernel");
    return result == cudaSuccess;
  }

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

  CudaContext context_;
  const std::string name_;
  const int blocks_;
  void* pinned_ = nullptr;
  void* mapped_ = nullptr;  // The GPU's address for pinned_, which need not be the host's.
  void* sums_ = nullptr;    // CUDA allocated it, so the GPU has it at the same address.
  std::array<cudaEvent_t, kWorkers> events_{};
  std::array<cudaStream_t, kStreams> streams_{};
  cudaStream_t probe_stream_ = nullptr;
  std::mutex mutex_;  // Keeps other workers from enqueuing between a launch and its event.
  unsigned next_stream_ = 0;
};

bool admits_one_process(int gpu_number) {
  int mode = cudaComputeModeDefault;
  check_cuda(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, gpu_number), "querying the GPU");
  return mode == cudaComputeModeExclusiveProcess;
}

}  // namespace

std::shared_ptr<Device> open_cuda_device(const CodecOptions& options) {
  const int number = find_gpu(options.gpu);
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, number), "querying the GPU");
  const std::string name = properties.name;
  if (properties.canMapHostMemory == 0 || properties.hostRegisterSupported == 0) {
    throw std::runtime_error(name + " cannot work on a program's own memory");
  }
  if (options.backend == Backend::automatic && options.own_context && admits_one_process(number)) {
    throw GpuTaken(name +
                   " is in exclusive-process mode, and is left to other programs; to take it, make "
                   "the backend \"gpu\"");
  }
  CudaContext context(number, options.own_context);
  try {
    return std::make_shared<CudaDevice>(properties, context);
  } catch (const GpuTaken&) {
    context.close();
    throw;
  }
}

}  // namespace gfraid::codec
