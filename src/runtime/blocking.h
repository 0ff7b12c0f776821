#pragma once

#include <functional>

#include "runtime/task.h"

namespace gfraid {

// Runs `work` on a thread of its own, so that it may block, and passes on what it throws. For rare
// work only.
Task<> run_blocking(std::function<void()> work);

}  // namespace gfraid
