#include "array/gate.h"

#include "base/signal.h"

namespace gfraid {

// A request is counted before it looks whether the gate is armed, and the gate is armed before it
// looks at the counts. So at least one sees the other.
Task<Gate::Ticket> Gate::enter(Range bytes) {
  Ticket ticket;
  ticket.count.reset(&unchecked_.own());
  ++*ticket.count;
  if (is_armed_) {
    ticket.count.reset();
    ticket.hold = co_await lock_.acquire(bytes, RangeLock::Mode::shared);
  }
  co_return ticket;
}

Task<> Gate::arm() {
  is_armed_ = true;
  while (true) {
    bool is_empty = true;
    unchecked_.for_each([&is_empty](const std::atomic<int>& count) { is_empty &= count == 0; });
    if (is_empty) co_return;
    co_await sleep_for(std::chrono::milliseconds(1));
  }
}

Task<RangeLock::Hold> Gate::close(std::vector<Range> bytes) {
  GFRAID_CHECK(is_armed_);
  co_return co_await lock_.acquire(bytes, RangeLock::Mode::exclusive);
}

}  // namespace gfraid
