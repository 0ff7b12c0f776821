#pragma once

#include <functional>
#include <future>
#include <utility>

#include "base/stand_in.h"
#include "base/task.h"
#include "base/threads.h"

namespace gfraid {

// Runs `work` on a thread of its own, so that it may block, and passes on what it throws. For rare
// work only.
Task<> run_blocking(std::function<void()> work);

// Starts `work` on a detached thread, for a call that may never return if a disk hangs. The future
// may be dropped. By the time it is ready, everything that `work` captured has been destroyed.
// Throws ThreadShortage.
template <class T>
std::future<T> start_abandonable(std::function<T()> work) {
  std::function<T()> guarded = [work = std::move(work), hazard = ExitHazard()] { return work(); };
  std::packaged_task<T()> task(
      [once = std::move(guarded)]() mutable { return std::exchange(once, nullptr)(); });
  std::future<T> result = task.get_future();
  new_thread(std::move(task)).detach();
  return result;
}

}  // namespace gfraid
