// One kernel for any matrix.
//
// Multiplying by a constant is linear, so a byte's product is the XOR of the products of its low
// three, middle three and top two bits. Each of those is a look-up in a table of at most 8 bytes,
// which the byte-permute instruction PRMT does for four bytes at once. That is many times faster
// than PCIe, so the rest of the kernel is about keeping PCIe busy: each input byte crosses it once,
// in whole 128-byte requests, and a warp asks for several inputs before it waits for any.
#include "apply.h"
#include "block_sums.h"

namespace gfraid::kernels {
namespace {

constexpr int kBlockThreads = 256;  // One for each coefficient, while the tables are made.
constexpr int kBlockWarps = kBlockThreads / kWarpThreads;
constexpr int kLoadsInFlight = 8;
constexpr int kLineVectors = kLineBytes / sizeof(uint4);
static_assert(kTileLines * kLineVectors == kWarpThreads && kSummedTiles == kBlockWarps);

// For each coefficient, its products with all values of a byte's low, middle and top bits.
struct Tables {
  uint4 low_and_middle[256];
  uint32_t top[256];
};

__device__ uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result;  // __byte_perm would spend an instruction on masking the selector.
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

__device__ void make_tables(Tables& tables, uint32_t coefficient) {
  uint32_t bit[8] = {coefficient};  // The product with each single bit.
  for (int i = 1; i < 8; ++i) bit[i] = (bit[i - 1] << 1) ^ (bit[i - 1] >= 0x80 ? 0x11d : 0);
  const auto four_sums = [&](int i) { return (bit[i] * 0x01000100) ^ (bit[i + 1] * 0x01010000); };
  tables.low_and_middle[coefficient] = {four_sums(0), four_sums(0) ^ (bit[2] * 0x01010101),
                                        four_sums(3), four_sums(3) ^ (bit[5] * 0x01010101)};
  tables.top[coefficient] = four_sums(6);
}

// PRMT's selectors for 16 bytes. A selector has four bits for each byte, so the fields of two words
// share one, and the products come out with the bytes of those two words interleaved.
struct Selectors {
  uint32_t low[4], middle[4], top[4];

  __device__ explicit Selectors(uint4 input) {
    split(0, input.x, input.y);
    split(2, input.z, input.w);
  }

  __device__ void split(int at, uint32_t a, uint32_t b) {
    low[at] = (a & 0x07070707) | (b << 4 & 0x70707070);
    middle[at] = (a >> 3 & 0x07070707) | (b << 1 & 0x70707070);
    top[at] = (a >> 6 & 0x03030303) | (b >> 2 & 0x30303030);
    low[at + 1] = low[at] >> 16;
    middle[at + 1] = middle[at] >> 16;
    top[at + 1] = top[at] >> 16;
  }
};

// 16 bytes of one output, interleaved until they are finished.
struct Product {
  uint32_t words[4] = {};

  __device__ void add_term(const Tables& tables, uint8_t coefficient, const Selectors& input) {
    const uint4 table = tables.low_and_middle[coefficient];
    const uint32_t top = tables.top[coefficient];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      words[i] ^= permute(table.x, table.y, input.low[i]) ^
                  permute(table.z, table.w, input.middle[i]) ^ permute(top, 0, input.top[i]);
    }
  }

  __device__ uint32_t any_bits() const { return words[0] | words[1] | words[2] | words[3]; }

  __device__ uint4 finish() const {
    return {permute(words[0], words[1], 0x6420), permute(words[0], words[1], 0x7531),
            permute(words[2], words[3], 0x6420), permute(words[2], words[3], 0x7531)};
  }
};

// One thread's 16 bytes of every buffer of a job.
struct Slice {
  const LaunchPlan& plan;
  PlannedJob job;
  uint4* memory;
  size_t vector;
  BlockSums& block_sums;

  __device__ uint4* start_of(int index) const {
    return memory + size_t{plan.buffers[job.first_buffer + index]} * kLineVectors;
  }
  __device__ uint4& buffer(int index) const { return start_of(index)[vector]; }
  __device__ uint8_t& verdict() const { return *reinterpret_cast<uint8_t*>(start_of(job.columns)); }
  __device__ void add_to_sums(int index, uint4 bytes) const {
    if (job.wants_sums) block_sums.add(index, bytes);
  }
  __device__ uint8_t cell(int row, int column) const {
    return plan.cells[job.first_cell + row * job.columns + column];
  }
};

template <int kRows>
__device__ void store(const Slice& slice, const Product (&products)[kRows]) {
  if (slice.job.wants_verdict) {
    uint32_t bits = 0;
#pragma unroll
    for (int row = 0; row < kRows; ++row) bits |= products[row].any_bits();
    if (bits != 0) slice.verdict() = 1;
    return;
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const uint4 product = products[row].finish();
    slice.buffer(slice.job.columns + row) = product;
    slice.add_to_sums(slice.job.columns + row, product);
  }
}

// Loads the first `single_loads` inputs one at a time, and the others in groups.
template <int kRows>
__device__ void apply_rows(const Slice& slice, const Tables& tables, int single_loads) {
  Product products[kRows];
  for (int column = 0; column < slice.job.columns;) {
    const int count = column < single_loads ? 1 : min(kLoadsInFlight, slice.job.columns - column);
    uint4 inputs[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (i < count) inputs[i] = slice.buffer(column + i);
    }
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (i >= count) break;
      const Selectors selectors(inputs[i]);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        products[row].add_term(tables, slice.cell(row, column + i), selectors);
      }
      slice.add_to_sums(column + i, inputs[i]);
    }
    column += count;
  }
  store(slice, products);
}

// The products stay in registers only if their number is known when compiling.
template <int kRows = kMaxRows>
__device__ void apply_slice(const Slice& slice, const Tables& tables, int single_loads) {
  if (slice.job.rows == kRows) {
    apply_rows<kRows>(slice, tables, single_loads);
  } else if constexpr (kRows > 1) {
    apply_slice<kRows - 1>(slice, tables, single_loads);
  }
}

__global__ void __launch_bounds__(kBlockThreads, 2)
    apply(const __grid_constant__ LaunchPlan plan, uint4* memory, uint32_t* sums) {
  __shared__ Tables tables;
  __shared__ BlockSums block_sums;
  make_tables(tables, threadIdx.x);
  if (plan.wants_sums) block_sums.load_tables();
  __syncthreads();

  const uint32_t warp = blockIdx.x * kBlockWarps + threadIdx.x / kWarpThreads;
  uint32_t tile = warp;
  uint32_t first_tile = 0;
  sums += plan.first_sum;
  for (uint32_t index = 0; index < plan.job_count; ++index) {
    const PlannedJob job = plan.jobs[index];
    const int summed_buffers = job.columns + (job.wants_verdict ? 0 : job.rows);
    for (; tile < job.end_tile; tile += gridDim.x * kBlockWarps) {
      const size_t vector = size_t{tile - first_tile} * kWarpThreads + threadIdx.x % kWarpThreads;
      if (vector / kLineVectors >= job.length_lines) continue;
      // Warps in step would all store at once, and their stores would delay the read requests,
      // which cross PCIe in the same direction. So the warps are staggered: in its first tile, each
      // loads a different number of inputs one at a time. Warps that share sums wait for each
      // other, so then it is the thread blocks that differ.
      const int groups = (job.columns + kLoadsInFlight - 1) / kLoadsInFlight;
      const int single_loads = tile == warp ? (job.wants_sums ? blockIdx.x : warp) % groups : 0;
      apply_slice({plan, job, memory, vector, block_sums}, tables, single_loads);
      if (job.wants_sums) {
        block_sums.store(summed_buffers,
                         sums + (tile - first_tile) / kSummedTiles * summed_buffers);
      }
    }
    if (job.wants_sums) sums += job.length_lines / (kSummedTiles * kTileLines) * summed_buffers;
    first_tile = job.end_tile;
  }
}

}  // namespace

cudaError_t launch_apply(const LaunchPlan& plan, void* memory, uint32_t* sums, int blocks,
                         cudaStream_t stream) {
  void* arguments[] = {const_cast<LaunchPlan*>(&plan), &memory, &sums};
  return cudaLaunchKernel(reinterpret_cast<const void*>(apply), blocks, kBlockThreads, arguments, 0,
                          stream);
}

}  // namespace gfraid::kernels
