// The CRC-32C of 4 KiB blocks, each of which is spread over the 256 threads of a thread block.
//
// Apart from a constant, a CRC is the remainder of a polynomial division, and so is linear: the
// remainder of a block is the XOR of the remainders of its parts, each multiplied by x^n, where n
// is the number of bits that follow the part. That is used at three levels: the 16 bytes of a
// thread, the 32 threads of a warp, and the 8 warps of a block. Every multiplication is by one of a
// few constants, and so is a few look-ups.
#pragma once

#include <cstdint>

#include "launch_plan.h"

namespace gfraid::kernels {

inline constexpr int kWarpThreads = 32;
inline constexpr int kThreadBytes = sizeof(uint4);

// Polynomials are bit-reversed, as in the CRC itself: the top bit is the constant term.
namespace polynomial {

inline constexpr uint32_t kOne = 0x80000000;

constexpr uint32_t times_x(uint32_t value, int times = 1) {
  for (; times > 0; --times) value = (value >> 1) ^ ((value & 1) != 0 ? 0x82f63b78 : 0);
  return value;
}

constexpr uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = times_x(b)) product ^= (a & kOne) != 0 ? b : 0;
  return product;
}

}  // namespace polynomial

// The products of each of `kFactors` constants with every value of every 4 bits of a word. The
// factor is the last index so that lanes with different factors use different memory banks.
template <int kFactors>
struct Multipliers {
  uint32_t products[8][16][kFactors] = {};

  constexpr void set(int factor, uint32_t value) {
    for (int nibble = 7; nibble >= 0; --nibble) {
      for (int bit = 8; bit > 0; bit >>= 1, value = polynomial::times_x(value)) {
        for (int above = 0; above < 16; above += 2 * bit) {
          products[nibble][above + bit][factor] = products[nibble][above][factor] ^ value;
        }
      }
    }
  }

  __device__ uint32_t times(int factor, uint32_t word) const {
    uint32_t product = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) product ^= products[i][word >> 4 * i & 15][factor];
    return product;
  }
};

struct alignas(uint4) CrcTables {
  uint32_t of_byte[kThreadBytes][256] = {};  // The remainder of a byte, by its place in a thread.
  Multipliers<kWarpThreads> past_later_lanes;
  Multipliers<1> past_one_warp;
  uint32_t of_zeros = 0;  // The constant: the CRC of a block of zeros.
};

constexpr CrcTables make_crc_tables() {
  using polynomial::multiply;
  using polynomial::times_x;
  CrcTables tables;
  for (uint32_t byte = 0; byte < 256; ++byte)
    tables.of_byte[kThreadBytes - 1][byte] = times_x(byte, 8);
  for (int place = kThreadBytes - 2; place >= 0; --place) {
    for (int byte = 0; byte < 256; ++byte) {
      const uint32_t later = tables.of_byte[place + 1][byte];
      tables.of_byte[place][byte] = (later >> 8) ^ tables.of_byte[kThreadBytes - 1][later & 255];
    }
  }

  const uint32_t past_one_lane = times_x(polynomial::kOne, 8 * kThreadBytes);
  uint32_t factor = polynomial::kOne;
  for (int lane = kWarpThreads - 1; lane >= 0; --lane) {
    tables.past_later_lanes.set(lane, factor);
    factor = multiply(factor, past_one_lane);
  }
  tables.past_one_warp.set(0, factor);

  uint32_t state = ~0U;
  for (uint32_t tile = 0; tile < kSummedTiles; ++tile) state = multiply(state, factor);
  tables.of_zeros = ~state;
  return tables;
}

__device__ const CrcTables kCrcTables = make_crc_tables();

// Lives in shared memory. Sums one block of each of a job's buffers at a time.
class BlockSums {
 public:
  // By every thread of the block, before a barrier.
  __device__ void load_tables() {
    const auto* source = reinterpret_cast<const uint4*>(&kCrcTables);
    for (unsigned i = threadIdx.x; i < kTableVectors; i += blockDim.x) tables_[i] = source[i];
  }

  // By every thread of a warp, with its bytes of that buffer's block.
  __device__ void add(int buffer, uint4 bytes) {
    const uint32_t words[] = {bytes.x, bytes.y, bytes.z, bytes.w};
    uint32_t remainder = 0;
#pragma unroll
    for (int i = 0; i < kThreadBytes; ++i) {
      remainder ^= tables().of_byte[i][words[i / 4] >> i % 4 * 8 & 255];
    }
    const int lane = threadIdx.x % kWarpThreads;
    remainder = xor_across_warp(tables().past_later_lanes.times(lane, remainder));
    if (lane == 0) of_warp_[threadIdx.x / kWarpThreads][buffer] = remainder;
  }

  // By every thread of the block, once it has added that many buffers.
  __device__ void store(int buffers, uint32_t* sums) const {
    __syncthreads();
    if (threadIdx.x < buffers) {
      uint32_t remainder = 0;
      for (const auto& warp : of_warp_) {
        remainder = tables().past_one_warp.times(0, remainder) ^ warp[threadIdx.x];
      }
      sums[threadIdx.x] = remainder ^ tables().of_zeros;
    }
    __syncthreads();
  }

 private:
  static constexpr unsigned kTableVectors = sizeof(CrcTables) / sizeof(uint4);

  __device__ static uint32_t xor_across_warp(uint32_t value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_xor_sync(~0U, value);
#else
    for (int lanes = 1; lanes < kWarpThreads; lanes *= 2)
      value ^= __shfl_xor_sync(~0U, value, lanes);
    return value;
#endif
  }

  __device__ const CrcTables& tables() const { return reinterpret_cast<const CrcTables&>(tables_); }

  uint4 tables_[kTableVectors];  // As plain words, since shared memory can have no initializer.
  uint32_t of_warp_[kSummedTiles][kMaxColumns + kMaxRows];
};

}  // namespace gfraid::kernels
