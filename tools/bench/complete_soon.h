#pragma once

#include "base/executor.h"
#include "disk/disk.h"

namespace gfraid {

// For a make-believe disk that has its answer at once, but may not give it within submit().
inline detail::Detached complete_soon(DiskRequest& request, int result) {
  co_await yield();
  request.completed(result);
}

}  // namespace gfraid
