#include "base/watermark.h"

#include <mutex>

namespace gfraid {

bool Watermark::Waiter::await_suspend(std::coroutine_handle<> self) {
  const std::lock_guard lock(mark_.mutex_);
  if (await_ready()) return false;
  coroutine_ = self;
  mark_.waiters_.push_back(this);
  return true;
}

void Watermark::finish(uint64_t step) {
  const std::lock_guard lock(mutex_);
  GFRAID_CHECK(step > level_);
  if (step != level_ + 1) {
    finished_early_.insert(step);
    return;
  }
  while (finished_early_.erase(step + 1) != 0) ++step;
  level_ = step;
  std::erase_if(waiters_, [step](const Waiter* waiter) {
    if (waiter->level_ > step) return false;
    waiter->executor_.post(waiter->coroutine_);
    return true;
  });
}

}  // namespace gfraid
