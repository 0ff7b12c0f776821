// The description of one kernel launch: jobs of any mix of matrix and length.
//
// A plan is the kernel's argument, and so is copied when the kernel is launched. The GPU therefore
// never fetches descriptors across PCIe, and a GPU that resumes after a hang cannot read
// descriptors that the host has since reused.
//
// This header is C++17, and needs no CUDA.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gfraid::kernels {

// Offsets and lengths are counted in 64-byte lines, so that 32 bits reach 256 GiB.
inline constexpr size_t kLineBytes = 64;
inline constexpr uint64_t kMaxMemoryBytes = uint64_t{UINT32_MAX} * kLineBytes;

inline constexpr int kMaxRows = 8;
inline constexpr int kMaxColumns = 136;

// A tile is a warp's unit of work: this many lines of each buffer of one job.
inline constexpr uint32_t kTileLines = 8;
// A sum covers this many tiles. A job with sums starts at a multiple of it, so that those tiles
// fall to the warps of one thread block.
inline constexpr uint32_t kSummedTiles = 8;

struct PlannedJob {
  uint32_t end_tile;  // One past its last tile. Tiles are numbered across the whole plan.
  uint32_t length_lines;
  uint16_t first_buffer;  // In `buffers`: the inputs, then the outputs.
  uint16_t first_cell;    // In `cells`: the matrix, row after row.
  uint8_t rows;
  uint8_t columns;
  // Its one output is a byte, which is set to 1 if any product is not zero, and else left alone.
  bool wants_verdict;
  // Its sums follow those of the jobs before it: for each block, one for each input and product.
  bool wants_sums;
};

struct LaunchPlan {
  static constexpr size_t kMaxJobs = 64;
  static constexpr size_t kMaxBuffers = 480;
  static constexpr size_t kMaxCells = 1120;

  uint16_t job_count;
  bool wants_sums;     // Whether any job does.
  uint32_t first_sum;  // Where this plan's sums start, among those of its launch.
  PlannedJob jobs[kMaxJobs];
  uint32_t buffers[kMaxBuffers];  // Lines from the start of the memory.
  uint8_t cells[kMaxCells];
};

// Before CUDA 12.1, a kernel's arguments may take 4 KiB in all.
static_assert(sizeof(LaunchPlan) + 2 * sizeof(void*) <= 4096);

}  // namespace gfraid::kernels
