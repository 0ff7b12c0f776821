// Looks into the reads that failed while a client was waiting, and heals the bad sectors among
// them. A disk may take many seconds over each, which is why the client's own read does not. Runs
// on the home executor.
#pragma once

#include <cstdint>
#include <set>

#include "engine/array_volume.h"
#include "metadata/member_set.h"
#include "runtime/signal.h"

namespace gfraid {

class Repairs {
 public:
  Repairs(const MemberSet& members, ArrayVolume& volume) : members_(members), volume_(volume) {}

  // Works until stop(), and then for up to a tick more.
  Task<> run();
  void stop();

 private:
  std::set<uint64_t> take_slices() const;

  const MemberSet& members_;
  ArrayVolume& volume_;
  Instant stop_by_ = Instant::max();
  Signal stop_requested_;
};

}  // namespace gfraid
