// The CUDA context that a device works in. Every method throws std::runtime_error.
#pragma once

#include <cuda.h>

namespace gfraid::codec {

class CudaContext {
 public:
  // Without `is_own` this is the GPU's primary context, which the program may share, and so
  // nothing in it is ever changed.
  CudaContext(int gpu_number, bool is_own);

  // CUDA keeps the current context for each thread, so each use must begin with this.
  void make_current() const;

  // Destroys a context of the codec's own, which gives back all of its memory on the GPU.
  void close();

 private:
  int gpu_number_;
  CUcontext own_ = nullptr;
};

}  // namespace gfraid::codec
