#include "array/pacer.h"

namespace gfraid {
namespace {

// For each turn of the executor's loop, which also serves every request that is ready.
constexpr int kStartsPerTurn = 8;

}  // namespace

void Pacer::enqueue(std::coroutine_handle<> coroutine) {
  GFRAID_CHECK_ON(executor_);
  waiting_.push_back(coroutine);
  if (waiting_.size() == 1) resume_waiting();
}

// Must not touch `this` after resuming the last waiter, which may destroy the pacer.
detail::Detached Pacer::resume_waiting() {
  for (bool is_last = false; !is_last;) {
    co_await yield();
    for (int count = 0; count < kStartsPerTurn && !is_last; ++count) {
      const std::coroutine_handle<> next = waiting_.front();
      waiting_.pop_front();
      is_last = waiting_.empty();
      next.resume();
    }
  }
}

}  // namespace gfraid
