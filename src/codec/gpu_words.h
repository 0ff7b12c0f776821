// What users type and read about GPUs and their drivers. It needs no CUDA.
#pragma once

#include <strings.h>

#include <string>

namespace gfraid::codec {

// `uuid` has no prefix. nvidia-smi prints that of a GPU after "GPU-", and that of a MIG instance
// after "MIG-", while CUDA does not say which of the two a device is.
inline bool names_gpu(const std::string& typed, const std::string& uuid) {
  return strcasecmp(typed.c_str(), ("GPU-" + uuid).c_str()) == 0 ||
         strcasecmp(typed.c_str(), ("MIG-" + uuid).c_str()) == 0;
}

// `toolkit` is the CUDART_VERSION of the build.
inline std::string describe_missing_driver(int toolkit) {
  const int major = toolkit / 1000;
  const char* version = major == 12   ? ", which is 525 or later,"
                        : major == 13 ? ", which is 580 or later,"
                                      : "";
  return "no NVIDIA driver for CUDA " + std::to_string(major) + version +
         " is installed; install one, or build gfraid with the CUDA Toolkit that suits yours";
}

// For a GPU that is newer than the build, whose code the driver has to compile.
inline std::string describe_old_driver(int toolkit) {
  return "for this GPU the NVIDIA driver must be as new as CUDA " + std::to_string(toolkit / 1000) +
         "." + std::to_string(toolkit % 1000 / 10) + ", which gfraid was built with; upgrade it";
}

}  // namespace gfraid::codec
