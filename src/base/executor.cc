#include "base/executor.h"

namespace gfraid {
namespace {

thread_local Executor* current_executor = nullptr;

}  // namespace

Executor& Executor::current() {
  GFRAID_CHECK(current_executor != nullptr);
  return *current_executor;
}

bool Executor::is_current() const { return current_executor == this; }

void Executor::make_current() { current_executor = this; }

std::optional<Instant> Executor::next_timer() const {
  if (timers_.empty()) return std::nullopt;
  return timers_.begin()->first;
}

void Executor::expire_timers() {
  while (!timers_.empty() && timers_.begin()->first <= now()) {
    timers_.extract(timers_.begin()).mapped()->expired();
  }
}

}  // namespace gfraid
