#include "codec/cuda_calls.h"

#include <stdexcept>

#include "codec/device.h"
#include "codec/gpu_words.h"

namespace gfraid::codec {
namespace {

std::string format_uuid(const cudaUUID_t& uuid) {
  constexpr const char* kDigits = "0123456789abcdef";
  std::string text;
  for (int i = 0; i < 16; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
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
  if (result == cudaErrorUnsupportedPtxVersion) {
    throw std::runtime_error(message + "; " + describe_old_driver(CUDART_VERSION));
  }
  throw std::runtime_error(message);
}

int find_gpu(const std::string& gpu) {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaErrorInsufficientDriver) {
    throw std::runtime_error(describe_missing_driver(CUDART_VERSION));
  }
  check_cuda(result, "looking for a GPU");

  std::string choices;
  for (int number = 0; number < count; ++number) {
    if (gpu == std::to_string(number)) return number;
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, number), "looking for a GPU");
    const std::string uuid = format_uuid(properties.uuid);
    if (names_gpu(gpu, uuid)) return number;
    choices += (number == 0 ? "" : ", ") + std::to_string(number) + " (GPU-" + uuid + ")";
  }
  throw std::runtime_error("there is no GPU \"" + gpu + "\"; choose from " + choices);
}

}  // namespace gfraid::codec
