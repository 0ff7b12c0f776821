// Sizes, and arithmetic on them.
#pragma once

#include <cstdint>

namespace gfraid {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

inline constexpr uint32_t kSectorBytes = 512;
// What the engine reads, logs and writes: a whole number of sectors on any disk.
inline constexpr uint32_t kBlockBytes = 4096;

constexpr uint64_t divide_up(uint64_t value, uint64_t step) { return (value + step - 1) / step; }
constexpr uint64_t round_up(uint64_t value, uint64_t step) { return divide_up(value, step) * step; }
constexpr uint64_t round_down(uint64_t value, uint64_t step) { return value / step * step; }

}  // namespace gfraid
