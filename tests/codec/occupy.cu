#include "codec/cuda_calls.h"
#include "occupy.h"

namespace gfraid::codec {
namespace {

constexpr int kBlockThreads = 256;

struct Board {
  Order order;
  int arrived[2048];
};

__global__ void occupy(volatile Board* board) {
  if (threadIdx.x == 0) {
    board->arrived[blockIdx.x] = 1;
    for (int ms = 0; ms < 10'000 && board->order == kHold; ++ms) __nanosleep(1'000'000);
    if (board->order == kTrap) __trap();
  }
  __syncthreads();
}

}  // namespace

volatile Order& occupy_gpu() {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, 0), "querying");
  const int blocks =
      properties.multiProcessorCount * (properties.maxThreadsPerMultiProcessor / kBlockThreads);
  Board* allocated = nullptr;
  check_cuda(cudaHostAlloc(&allocated, sizeof(Board), cudaHostAllocMapped), "allocating");
  *allocated = {};
  volatile Board* board = allocated;
  occupy<<<blocks, kBlockThreads>>>(board);
  check_cuda(cudaGetLastError(), "launching");
  for (int block = 0; block < blocks;) block += board->arrived[block];
  return board->order;
}

}  // namespace gfraid::codec
