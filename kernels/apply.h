// The kernel that applies a plan's matrices. The caller owns the stream and the memory.
#pragma once

#include <cuda_runtime_api.h>

#include "launch_plan.h"

namespace gfraid::kernels {

// `memory` is the GPU's address for the start of the memory, be it the host's or its own. Any
// number of blocks does the whole plan.
cudaError_t launch_apply(const LaunchPlan& plan, void* memory, int blocks, cudaStream_t stream);

}  // namespace gfraid::kernels
