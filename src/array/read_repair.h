// Diagnoses clients' failed reads in the background, and heals the bad sectors among them. A disk
// may take many seconds over each bad sector, so the client's own read does not wait for that. Runs
// on the home executor.
#pragma once

#include <cstdint>
#include <set>

#include "array/array_volume.h"
#include "base/signal.h"
#include "metadata/member_set.h"

namespace gfraid {

class ReadRepair {
 public:
  ReadRepair(const MemberSet& members, ArrayVolume& volume) : members_(members), volume_(volume) {}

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
