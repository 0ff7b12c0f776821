#include "codec/planner.h"

#include <algorithm>

#include "codec/transform.h"

namespace gfraid::codec {

using kernels::kLineBytes;
using kernels::kSummedTiles;
using kernels::kTileLines;
using kernels::LaunchPlan;

// Any single job fits in an empty plan.
static_assert(kJobAlignmentBytes % kLineBytes == 0);
static_assert(kernels::kMaxRows == Matrix::kMaxRows && kernels::kMaxColumns == Matrix::kMaxColumns);
static_assert(Matrix::kMaxColumns <= UINT8_MAX);
static_assert(kLineBytes * kTileLines * kSummedTiles == kSummedBlockBytes);
static_assert(LaunchPlan::kMaxBuffers >= Matrix::kMaxRows + Matrix::kMaxColumns);
static_assert(LaunchPlan::kMaxCells >= size_t{Matrix::kMaxRows} * Matrix::kMaxColumns);

bool lie_within(std::span<const Job> jobs, std::span<const std::byte> memory) {
  return std::ranges::all_of(jobs, [&](const Job& job) {
    const auto fit = [&](std::span<const std::byte* const> buffers, size_t bytes) {
      return std::ranges::all_of(buffers, [&](const std::byte* buffer) {
        const uintptr_t offset =
            reinterpret_cast<uintptr_t>(buffer) - reinterpret_cast<uintptr_t>(memory.data());
        return offset <= memory.size() && bytes <= memory.size() - offset;
      });
    };
    return fit(job.inputs, job.length_bytes) && fit(job.outputs, job.output_bytes());
  });
}

void Planner::add(std::span<const Job> jobs) {
  for (const Job& job : jobs) add(job);
}

void Planner::clear() {
  plans_.clear();
  wanted_sums_.clear();
  sum_count_ = 0;
}

// A device stores the sums of one block of all buffers together, which takes one write over PCIe.
void Planner::deliver_sums(const uint32_t* sums) const {
  for (const auto& [destination, buffers, blocks] : wanted_sums_) {
    for (size_t block = 0; block < blocks; ++block) {
      for (size_t buffer = 0; buffer < buffers; ++buffer)
        destination[buffer * blocks + block] = *sums++;
    }
  }
}

bool Planner::has_room_for(const Job& job) const {
  return !plans_.empty() && plans_.back().job_count < LaunchPlan::kMaxJobs &&
         fill_.buffers + job.inputs.size() + job.outputs.size() <= LaunchPlan::kMaxBuffers &&
         (job.transform == fill_.last_transform ||
          fill_.cells + job.transform->matrix().cells().size() <= LaunchPlan::kMaxCells);
}

void Planner::add(const Job& job) {
  if (!has_room_for(job)) {
    plans_.emplace_back().first_sum = static_cast<uint32_t>(sum_count_);
    fill_ = {};
  }
  LaunchPlan& plan = plans_.back();
  if (job.sums != nullptr) add_sums(job);

  const bool wants_verdict = job.output == Output::verdict;
  if (wants_verdict) *job.outputs[0] = std::byte{0};

  const Matrix& matrix = job.transform->matrix();
  const std::span<const uint8_t> cells = matrix.cells();
  if (job.transform != fill_.last_transform) {
    std::ranges::copy(cells, &plan.cells[fill_.cells]);
    fill_.cells += cells.size();
    fill_.last_transform = job.transform;
  }

  const size_t lines = job.length_bytes / kLineBytes;
  fill_.tiles += static_cast<uint32_t>((lines + kTileLines - 1) / kTileLines);
  plan.jobs[plan.job_count++] = {.end_tile = fill_.tiles,
                                 .length_lines = static_cast<uint32_t>(lines),
                                 .first_buffer = static_cast<uint16_t>(fill_.buffers),
                                 .first_cell = static_cast<uint16_t>(fill_.cells - cells.size()),
                                 .rows = static_cast<uint8_t>(matrix.rows()),
                                 .columns = static_cast<uint8_t>(matrix.columns()),
                                 .wants_verdict = wants_verdict,
                                 .wants_sums = job.sums != nullptr};

  const auto add_buffer = [&](const std::byte* buffer) {
    plan.buffers[fill_.buffers++] = static_cast<uint32_t>((buffer - memory_) / kLineBytes);
  };
  std::ranges::for_each(job.inputs, add_buffer);
  std::ranges::for_each(job.outputs, add_buffer);
}

void Planner::add_sums(const Job& job) {
  LaunchPlan& plan = plans_.back();
  plan.wants_sums = true;
  // The job before gets the spare tiles, which lie past its length and so are skipped.
  fill_.tiles = (fill_.tiles + kSummedTiles - 1) / kSummedTiles * kSummedTiles;
  if (plan.job_count > 0) plan.jobs[plan.job_count - 1].end_tile = fill_.tiles;
  wanted_sums_.push_back({job.sums, job.summed_buffers(), job.block_count()});
  sum_count_ += job.sum_count();
}

}  // namespace gfraid::codec
