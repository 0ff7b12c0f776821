// The read path: from the cache and the members to a payload.
#pragma once

#include <cstdint>
#include <span>

#include "array/write_backs.h"
#include "stripe/slice_image.h"

namespace gfraid {

// Serves one shard's reads. It waits for a slice's lock only where it has to decode or verify.
class SliceReader {
 public:
  SliceReader(ShardContext& context, const StripeCache& cache, const WriteBacks& write_backs,
              SliceLocks& locks, DecodedSlices& decoded)
      : context_(context),
        cache_(cache),
        write_backs_(write_backs),
        locks_(locks),
        decoded_(decoded) {}

  // Fills pieces that all lie in one slice. Fails rather than return a byte that it is not sure of.
  Task<Errno> read(std::span<const PlacedPiece> pieces);
  // Like read(), but without first trying to read each piece straight from its member.
  Task<Errno> read_whole_rows(std::span<const PlacedPiece> pieces);

  // Reads straight from the piece's member, so the piece must have no cached writes. Any executor
  // may call it. Returns false if the member cannot supply the piece, or not soon.
  Task<bool> read_from_member(const Roster& roster, PlacedPiece placed) const;

 private:
  SectorSet unwritten_sectors(Geometry::Place place) const;
  void copy_unwritten_sectors(PlacedPiece placed) const;
  bool take_decoded(const Roster& roster, PlacedPiece placed);
  bool has_decoded(const Roster& roster, std::span<const PlacedPiece> pieces) const;
  bool should_decode_all(const Roster& roster, uint64_t slice, const RowsByPosition& wanted) const;
  void keep_decoded(const std::shared_ptr<const Roster>& roster, SliceImage& image,
                    std::span<const PlacedPiece> pieces);
  Task<bool> read_directly(const Roster& roster, PlacedPiece placed);
  Task<bool> read_all_directly(std::span<const PlacedPiece> pieces);
  Task<bool> read_beside_repair(std::span<const PlacedPiece> pieces);
  Task<Errno> read_through_image(std::span<const PlacedPiece> pieces, SliceImage::Options options,
                                 bool doubts_bad_sectors);

  ShardContext& context_;
  const StripeCache& cache_;
  const WriteBacks& write_backs_;
  SliceLocks& locks_;
  DecodedSlices& decoded_;
};

}  // namespace gfraid
