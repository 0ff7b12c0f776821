// Small helpers over the CUDA runtime. Both throw std::runtime_error.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

namespace gfraid::codec {

void check_cuda(cudaError_t result, const char* what);

// The device number of `gpu`, which is as in CodecOptions.
int find_gpu(const std::string& gpu);

}  // namespace gfraid::codec
