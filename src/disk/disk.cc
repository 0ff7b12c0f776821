#include "disk/disk.h"

#include "base/executor.h"

namespace gfraid {
namespace {

detail::Detached complete_after_yield(DiskRequest& request, int result) {
  co_await yield();
  request.completed(result);
}

}  // namespace

void DiskRequest::complete_soon(int result) { complete_after_yield(*this, result); }

}  // namespace gfraid
