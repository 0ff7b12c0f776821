// Turns jobs into launch plans. Plans are copies: they refer to no job, list or transform.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gfraid/codec.h"
#include "kernels/launch_plan.h"

namespace gfraid::codec {

// Whether every buffer of every job lies within `memory`.
bool lie_within(std::span<const Job> jobs, std::span<const std::byte> memory);

class Planner {
 public:
  explicit Planner(const std::byte* memory) : memory_(memory) {}

  // Also zeroes the output byte of each verdict job, because a device only ever writes 1 to it.
  void add(std::span<const Job> jobs);
  void clear();

  std::span<const kernels::LaunchPlan> plans() const { return plans_; }

  // Copies the sums that a device made for the plans to where the jobs asked for them.
  void deliver_sums(const uint32_t* sums) const;

 private:
  // How much of the last plan is taken.
  struct Fill {
    size_t buffers = 0;
    size_t cells = 0;
    uint32_t tiles = 0;
    const Transform* last_transform = nullptr;  // Consecutive jobs with it share its cells.
  };

  struct WantedSums {
    uint32_t* destination;
    size_t buffers;
    size_t blocks;
  };

  void add(const Job& job);
  void add_sums(const Job& job);
  bool has_room_for(const Job& job) const;

  const std::byte* memory_;
  std::vector<kernels::LaunchPlan> plans_;
  Fill fill_;
  std::vector<WantedSums> wanted_sums_;
  size_t sum_count_ = 0;
};

}  // namespace gfraid::codec
