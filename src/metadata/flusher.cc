#include "metadata/flusher.h"

#include "base/signal.h"

namespace gfraid {

Task<Errno> Flusher::flush(uint64_t ticket) {
  if (!has_flushed(ticket)) {
    const Permit lock = co_await flushing_.acquire();
    if (!has_flushed(ticket)) {
      const uint64_t round = ++begun_;
      const std::shared_ptr<const Roster> roster = members_.roster();
      TaskGroup flushes;
      for (const auto& member : roster->members()) flushes.spawn(member->flush());
      co_await flushes.join();
      done_ = round;
    }
  }
  GFRAID_CHECK(has_flushed(ticket));  // Rule 6.
  co_return co_await ledger_.commit_failures();
}

}  // namespace gfraid
