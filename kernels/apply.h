// The kernel that applies a plan's matrices. The caller owns the stream and the memory.
#pragma once

#include <cuda_runtime_api.h>

#include "launch_plan.h"

namespace gfraid::kernels {

// `memory` is the device address that the plan's offsets count from, in host or GPU memory. `sums`
// is likewise for its sums. The whole plan is carried out, whatever the number of thread blocks.
cudaError_t launch_apply(const LaunchPlan& plan, void* memory, uint32_t* sums, int blocks,
                         cudaStream_t stream);

}  // namespace gfraid::kernels
