#include "codec/cuda_context.h"

#include <utility>

#include "codec/cuda_calls.h"

namespace gfraid::codec {
namespace {

// The runtime has no calls for contexts. The driver's are looked up, not linked, so that the same
// binary runs where there is no driver.
template <class Function>
Function find_in_driver(const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  // CUDA 11.2 is the last version in which cuCtxCreate has three arguments.
  check_cuda(cudaGetDriverEntryPointByVersion(name, &address, 11020, cudaEnableDefault), name);
#else
  check_cuda(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault), name);
#endif
  check_cuda(address != nullptr ? cudaSuccess : cudaErrorSymbolNotFound, name);
  return reinterpret_cast<Function>(address);
}

struct Driver {
  template <class... Arguments>
  using Call = CUresult (*)(Arguments...);

  Call<CUdevice*, int> get_device = find_in_driver<decltype(get_device)>("cuDeviceGet");
  Call<CUcontext*, unsigned, CUdevice> create = find_in_driver<decltype(create)>("cuCtxCreate");
  Call<CUcontext> set_current = find_in_driver<decltype(set_current)>("cuCtxSetCurrent");
  Call<CUcontext> destroy = find_in_driver<decltype(destroy)>("cuCtxDestroy");
};

const Driver& driver() {
  static const Driver calls;
  return calls;
}

// The driver and the runtime number their errors alike.
void check_driver(CUresult result, const char* what) {
  check_cuda(static_cast<cudaError_t>(result), what);
}

}  // namespace

CudaContext::CudaContext(int gpu_number, bool is_own) : gpu_number_(gpu_number) {
  if (!is_own) return;
  CUdevice device = 0;
  check_driver(driver().get_device(&device, gpu_number), "starting the GPU");
  check_driver(driver().create(&own_, CU_CTX_SCHED_BLOCKING_SYNC, device), "starting the GPU");
  // Half of a new context's memory is a stack for every thread that the GPU can run. CUDA enlarges
  // it again to what a kernel needs, so a refusal costs only memory.
  cudaDeviceSetLimit(cudaLimitStackSize, 0);
}

void CudaContext::make_current() const {
  if (own_ == nullptr) return check_cuda(cudaSetDevice(gpu_number_), "starting the GPU");
  check_driver(driver().set_current(own_), "starting the GPU");
}

void CudaContext::close() {
  if (own_ != nullptr)
    check_driver(driver().destroy(std::exchange(own_, nullptr)), "closing the GPU");
}

}  // namespace gfraid::codec
