// The read path: from the cache and the members to a payload.
#pragma once

#include <cstdint>
#include <span>

#include "array/slice_locks.h"
#include "array/stripe_cache.h"
#include "stripe/shard_context.h"

namespace gfraid {

// A piece of a payload, and where it lies in the array.
struct PlacedPiece {
  Geometry::Place place;
  Payload::Piece* piece;
};

// Writes that have left the cache, and may not have reached the members yet.
struct WriteBack {
  const SliceUpdate* update;
  uint64_t serial;  // Unique among the shard's write-backs.
};
using WriteBacks = RecycledMap<uint64_t, WriteBack>;  // By slice.

// Serves one shard's reads. It waits for a slice's lock only where it has to decode or verify.
class SliceReader {
 public:
  SliceReader(ShardContext& context, const StripeCache& cache, const WriteBacks& write_backs,
              SliceLocks& locks)
      : context_(context), cache_(cache), write_backs_(write_backs), locks_(locks) {}

  // Fills pieces that all lie in one slice. Fails rather than return a byte that it is not sure of.
  Task<Errno> read(std::span<const PlacedPiece> pieces);
  // Like read(), but without first trying to read each piece straight from its member.
  Task<Errno> read_whole_rows(std::span<const PlacedPiece> pieces);

  // Reads straight from the piece's member, so the piece must have no cached writes. Any executor
  // may call it. Returns false if the member cannot supply the piece, or not soon.
  Task<bool> read_from_member(const Roster& roster, PlacedPiece placed) const;

 private:
  const WriteBack* write_back_of(uint64_t slice) const;
  SectorSet unwritten_sectors(Geometry::Place place) const;
  void copy_unwritten_sectors(PlacedPiece placed) const;
  Task<bool> read_directly(const Roster& roster, PlacedPiece placed);
  Task<bool> read_all_directly(std::span<const PlacedPiece> pieces);
  Task<bool> read_beside_repair(std::span<const PlacedPiece> pieces);
  Task<Errno> read_through_image(std::span<const PlacedPiece> pieces, bool heals,
                                 bool doubts_bad_sectors);

  ShardContext& context_;
  const StripeCache& cache_;
  const WriteBacks& write_backs_;
  SliceLocks& locks_;
};

}  // namespace gfraid
