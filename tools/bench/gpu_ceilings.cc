#include "gpu_ceilings.h"

#include <functional>
#include <memory>
#include <vector>

#include "codec/cuda_calls.h"
#include "codec/load.h"
#include "codec/planner.h"
#include "kernels/apply.h"

namespace gfraid::bench {
namespace {

using codec::check_cuda;

std::shared_ptr<void> allocate_on(int number, size_t bytes) {
  check_cuda(cudaSetDevice(number), "starting the GPU");
  void* start = nullptr;
  check_cuda(cudaMalloc(&start, bytes), "allocating GPU memory");
  return {start, cudaFree};
}

void copy(void* to, const void* from, size_t bytes) {
  check_cuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copying");
}

Rate repeat(uint64_t bytes_each, double seconds, const std::function<void()>& step) {
  const Stopwatch stopwatch;
  uint64_t bytes = 0;
  do {
    step();
    check_cuda(cudaDeviceSynchronize(), "waiting for the GPU");
    bytes += bytes_each;
  } while (stopwatch.seconds() < seconds);
  return stopwatch.rate(bytes);
}

// Each part on a stream of its own.
Rate upload_in_parts(void* to, std::span<std::byte> memory, size_t parts, double seconds) {
  std::vector<cudaStream_t> streams(parts);
  for (cudaStream_t& stream : streams) check_cuda(cudaStreamCreate(&stream), "creating a stream");
  const size_t part_bytes = memory.size() / parts;
  const Rate rate = repeat(parts * part_bytes, seconds, [&] {
    for (size_t i = 0; i < parts; ++i) {
      check_cuda(
          cudaMemcpyAsync(static_cast<std::byte*>(to) + i * part_bytes, &memory[i * part_bytes],
                          part_bytes, cudaMemcpyHostToDevice, streams[i]),
          "copying");
    }
  });
  for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
  return rate;
}

}  // namespace

Rate measure_link(const std::string& gpu, std::span<std::byte> memory, double seconds) {
  const auto resident = allocate_on(codec::find_gpu(gpu), memory.size());
  copy(resident.get(), memory.data(), memory.size());
  const Rate one = upload_in_parts(resident.get(), memory, 1, seconds / 2);
  const Rate four = upload_in_parts(resident.get(), memory, 4, seconds / 2);
  return one.gb_per_s > four.gb_per_s ? one : four;
}

Rate measure_resident(const std::string& gpu, std::span<std::byte> memory,
                      std::span<const Job> jobs, double seconds) {
  constexpr int kBlocksPerMultiprocessor = 2;
  const int number = codec::find_gpu(gpu);
  int multiprocessors = 0;
  check_cuda(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, number),
             "querying the GPU");
  const auto resident = allocate_on(number, memory.size());
  codec::Planner planner(memory.data());
  planner.add(jobs);

  copy(resident.get(), memory.data(), memory.size());
  const Rate rate = repeat(codec::load_of(jobs).bytes, seconds, [&] {
    for (const kernels::LaunchPlan& plan : planner.plans()) {
      check_cuda(kernels::launch_apply(plan, resident.get(), nullptr,
                                       multiprocessors * kBlocksPerMultiprocessor, nullptr),
                 "launching a kernel");
    }
  });
  copy(memory.data(), resident.get(), memory.size());
  return rate;
}

}  // namespace gfraid::bench
