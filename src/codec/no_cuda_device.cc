#include <stdexcept>

#include "codec/device.h"

namespace gfraid::codec {

std::shared_ptr<Device> open_cuda_device(const CodecOptions&) {
  throw std::runtime_error(
      "this build has no CUDA backend; install the CUDA Toolkit and build again");
}

}  // namespace gfraid::codec
