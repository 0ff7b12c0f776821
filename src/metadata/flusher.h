#pragma once

#include <atomic>
#include <cstdint>

#include "base/semaphore.h"
#include "metadata/ledger.h"

namespace gfraid {

// Flushes the members' caches, once for all who ask at about the same time. Any executor may use
// it.
class Flusher {
 public:
  Flusher(const MemberSet& members, Ledger& ledger) : members_(members), ledger_(ledger) {}

  // A ticket stands for every member write that has completed so far. Never zero.
  uint64_t ticket() const { return begun_ + 1; }

  bool has_flushed(uint64_t ticket) const { return done_ >= ticket; }
  // Makes the ticket's writes durable. If a member fails instead, makes that failure durable.
  Task<Errno> flush(uint64_t ticket);
  Task<Errno> flush() { return flush(ticket()); }

 private:
  const MemberSet& members_;
  Ledger& ledger_;
  Semaphore flushing_;
  std::atomic<uint64_t> begun_ = 0;
  std::atomic<uint64_t> done_ = 0;
};

}  // namespace gfraid
