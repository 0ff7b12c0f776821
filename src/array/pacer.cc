#include "array/pacer.h"

namespace gfraid {
namespace {

// Each turn of the executor's loop starts this many, and then more for up to a tenth of the time
// that its other work took. So requests go first, but cannot crowd the background out.
constexpr int kLeastPerTurn = 8;
constexpr int kOtherTimePerStartingTime = 10;

}  // namespace

void Pacer::enqueue(std::coroutine_handle<> coroutine) {
  GFRAID_CHECK_ON(executor_);
  waiting_.push_back(coroutine);
  if (waiting_.size() == 1) resume_waiting();
}

// Must not touch `this` after resuming the last waiter, which may destroy the pacer.
detail::Detached Pacer::resume_waiting() {
  for (bool is_last = false; !is_last;) {
    const Instant paused = executor_.now();
    co_await yield();
    const Instant resumed = executor_.now();
    const Instant share_ends = resumed + (resumed - paused) / kOtherTimePerStartingTime;
    for (int count = 0; !is_last && (count < kLeastPerTurn || executor_.now() < share_ends);
         ++count) {
      const std::coroutine_handle<> next = waiting_.front();
      waiting_.pop_front();
      is_last = waiting_.empty();
      next.resume();
    }
  }
}

}  // namespace gfraid
