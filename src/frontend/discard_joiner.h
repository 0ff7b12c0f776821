// Frees the units that the kernel cuts in two when it splits a large discard.
//
// No request of the kernel's reaches 4 GiB, and its cuts can only be aligned to a power of two,
// which a unit need not be. The nbd driver aligns them to nothing. But the pieces are in flight
// together, so whichever of two neighbours arrives later also discards the unit that they share.
// The earlier one is not answered until that is done. So nothing is ever discarded outside a
// request that is in flight, and no write has to be watched for.
#pragma once

#include <chrono>
#include <cstdint>
#include <list>

#include "base/executor.h"
#include "base/range_set.h"
#include "base/signal.h"
#include "base/units.h"
#include "frontend/volume.h"

namespace gfraid {

class DiscardJoiner {
 public:
  // A discard of this size is taken for a piece, and waits a moment for its missing neighbours.
  static constexpr uint64_t kPieceBytes = 3 * kGiB;

  DiscardJoiner(Volume& volume, Executor& home, Duration patience = std::chrono::milliseconds(50))
      : volume_(volume), home_(home), patience_(patience) {}

  // As Volume::discard. Any executor may call it.
  Task<Errno> discard(uint64_t offset, uint64_t length, bool fua);

 private:
  struct Piece {
    Range bytes;
    int loose_ends = 0;  // Those that lie inside a unit, and that no neighbour has met.
    int borrowers = 0;   // The neighbours that are discarding a part of it.
  };

  Task<Errno> join(Range bytes, bool fua);
  Piece* borrow(Range bytes);

  Volume& volume_;
  Executor& home_;
  Duration patience_;
  std::list<Piece> pieces_;  // Those in flight.
  Signal changed_;
};

}  // namespace gfraid
