// The read path: from the cache and the members to a payload.
#pragma once

#include <span>

#include "cache/slice_locks.h"
#include "cache/stripe_cache.h"
#include "stripe/workbench.h"

namespace gfraid {

// A piece of a payload, and where it lies in the array.
struct PlacedPiece {
  Geometry::Place place;
  Payload::Piece* piece;
};

// Fills pieces that all lie in one slice. Fails rather than return a byte that it is not sure of.
Task<Errno> read_slice(Workbench& bench, const StripeCache& cache, SliceLocks& locks,
                       std::span<const PlacedPiece> pieces);

// The same, without first trying the members alone.
Task<Errno> read_under_lock(Workbench& bench, const StripeCache& cache, SliceLocks& locks,
                            std::span<const PlacedPiece> pieces);

// Only for a piece whose completed writes have all reached the members. Any executor may call it.
// False if the piece's member cannot supply it.
Task<bool> read_from_member(const Ledger& ledger, const Roster& roster, PlacedPiece placed);

}  // namespace gfraid
