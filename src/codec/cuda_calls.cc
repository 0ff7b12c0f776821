#include "codec/cuda_calls.h"

#include <strings.h>

#include <stdexcept>

#include "codec/device.h"

namespace gfraid::codec {
namespace {

std::string format_uuid(const cudaUUID_t& uuid) {
  constexpr const char* kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<unsigned char>(uuid.bytes[i]);
    text += {kDigits[byte >> 4], kDigits[byte & 15]};
  }
  return text;
}

}  // namespace

void check_cuda(cudaError_t result, const char* what) {
  if (result == cudaSuccess) return;
  const std::string message = std::string(what) + " failed: " + cudaGetErrorString(result);
  if (result == cudaErrorMemoryAllocation || result == cudaErrorDevicesUnavailable)
    throw GpuTaken(message);
  throw std::runtime_error(message);
}

int find_gpu(const std::string& gpu) {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaErrorInsufficientDriver) {
    throw std::runtime_error("no NVIDIA driver for CUDA " + std::to_string(CUDART_VERSION / 1000) +
                             " or later is installed");
  }
  check_cuda(result, "looking for a GPU");

  std::string choices;
  for (int number = 0; number < count; ++number) {
    if (gpu == std::to_string(number)) return number;
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, number), "looking for a GPU");
    const std::string uuid = format_uuid(properties.uuid);
    if (strcasecmp(gpu.c_str(), uuid.c_str()) == 0) return number;
    choices += (number == 0 ? "" : ", ") + std::to_string(number) + " (" + uuid + ")";
  }
  throw std::runtime_error("there is no GPU \"" + gpu + "\"; choose from " + choices);
}

}  // namespace gfraid::codec
