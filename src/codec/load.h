// How much work some jobs are, for each backend.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>

#include "codec/transform.h"
#include "gfraid/codec.h"

namespace gfraid::codec {

using Clock = std::chrono::steady_clock;

struct Load {
  uint64_t bytes = 0;    // Of input. The GPU's time is proportional to this.
  uint64_t cpu_ops = 0;  // Fetches and multiplications. The CPU's time is roughly proportional.
  uint64_t sums = 0;

  Load& operator+=(const Load& other) {
    bytes += other.bytes;
    cpu_ops += other.cpu_ops;
    sums += other.sums;
    return *this;
  }
};

inline Load load_of(std::span<const Job> jobs) {
  constexpr uint64_t kOpsToFetchAByte = 2;
  constexpr uint64_t kOpsToSumABlock = 2 * kSummedBlockBytes;
  Load load;
  for (const Job& job : jobs) {
    const uint64_t bytes = job.inputs.size() * job.length_bytes;
    const uint64_t coding_ops = bytes * (kOpsToFetchAByte + job.transform->matrix().rows());
    load += {bytes, coding_ops + job.sum_count() * kOpsToSumABlock, job.sum_count()};
  }
  return load;
}

}  // namespace gfraid::codec
