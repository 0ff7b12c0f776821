// Where each byte of the volume lies at one moment.
//
// As a rule one geometry says that. During a reshape there are two, and a *frontier* that moves up
// through the members' slices:
//
//     | slices of the new geometry | the gap | slices of the old geometry ........... |
//                               frontier
//
// A byte has moved once its new slice is below the frontier. No byte moves to a higher slice, so
// none is ever wanted in a slice that is yet to be vacated. The *gap* holds nothing, not even
// parity. A slice next to it may have *dead* positions, whose bytes have moved out, or lie past the
// volume's end. Those still count in its parity, but have no place in the volume, and so no sums.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/range_set.h"
#include "format/geometry.h"

namespace gfraid {

class Placement {
 public:
  // Bytes of the volume that all lie by one geometry.
  struct Part {
    Range bytes;
    const Geometry& geometry;
  };

  explicit Placement(const Geometry& geometry)
      : Placement(geometry, geometry, geometry.slices(), geometry.size_bytes()) {}

  // The two differ only in their data members and rotating parities.
  Placement(const Geometry& old_geometry, const Geometry& geometry, uint64_t frontier,
            uint64_t size_bytes);

  // The newer one, which has all the slots.
  const Geometry& geometry() const { return geometry_; }
  const Geometry& old_geometry() const { return old_geometry_; }
  const Geometry& geometry_of(uint64_t slice) const {
    return slice < frontier_ ? geometry_ : old_geometry_;
  }

  uint64_t size_bytes() const { return size_bytes_; }
  bool has_two_geometries() const { return old_geometry_ != geometry_; }

  uint64_t frontier() const { return frontier_; }
  uint64_t final_frontier() const { return geometry_.slices_around({0, size_bytes_}).end; }
  Range gap() const { return {frontier_, gap_end_}; }

  Geometry::Place locate(uint64_t volume_offset) const;

  // Where a data position's share of the slice begins in the volume. Nothing if it is dead.
  std::optional<uint64_t> volume_offset(uint64_t slice, int position) const;

  // Just the bytes of the volume that lie in `slices`.
  RangeSet volume_bytes_of(Range slices) const;

  // From the first stripe that `bytes` touch to the last, with any gap between them.
  Range slices_around(Range bytes) const;

  // The old stripes that have the bytes for `slices`, which must be at or past the frontier.
  Range sources_of(Range slices) const;

  // What has moved, and what has not. Either may be empty. A stripe that the frontier cuts through
  // is in neither.
  std::array<Part, 2> parts() const;

 private:
  Geometry old_geometry_;
  Geometry geometry_;
  uint64_t frontier_;
  uint64_t size_bytes_;
  uint64_t gap_end_;
};

}  // namespace gfraid
