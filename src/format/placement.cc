#include "format/placement.h"

#include <algorithm>

namespace gfraid {

// Each slice of a stripe takes its bytes from the same slice of older stripes, so the gap ends at
// the lowest of those.
Placement::Placement(const Geometry& old_geometry, const Geometry& geometry, uint64_t frontier,
                     uint64_t size_bytes)
    : old_geometry_(old_geometry),
      geometry_(geometry),
      frontier_(frontier),
      size_bytes_(size_bytes),
      gap_end_(geometry.slices()) {
  const uint64_t end = std::min(frontier + geometry.slices_per_stripe(), final_frontier());
  for (uint64_t slice = frontier; slice < end; ++slice) {
    gap_end_ = std::min(gap_end_, old_geometry.locate(geometry.volume_offset(slice, 0)).slice);
  }
}

Geometry::Place Placement::locate(uint64_t volume_offset) const {
  const Geometry::Place place = geometry_.locate(volume_offset);
  return place.slice < frontier_ ? place : old_geometry_.locate(volume_offset);
}

std::optional<uint64_t> Placement::volume_offset(uint64_t slice, int position) const {
  const uint64_t offset = geometry_of(slice).volume_offset(slice, position);
  const bool is_alive =
      offset < size_bytes_ && (slice < frontier_ || locate(offset).slice == slice);
  return is_alive ? std::optional(offset) : std::nullopt;
}

RangeSet Placement::volume_bytes_of(Range slices) const {
  RangeSet bytes;
  if (slices.end > gap_end_) {
    const Range old{std::max(slices.begin, gap_end_), slices.end};
    for (const Range range : old_geometry_.volume_bytes_of(old)) bytes.insert(range);
    for (const Range moved : geometry_.volume_bytes_of({0, frontier_})) bytes.erase(moved);
  }
  if (slices.begin < frontier_) {
    const Range moved{slices.begin, std::min(slices.end, frontier_)};
    for (const Range range : geometry_.volume_bytes_of(moved)) bytes.insert(range);
  }
  bytes.erase({size_bytes_, ~uint64_t{0}});
  return bytes;
}

Range Placement::slices_around(Range bytes) const {
  const auto [moved, unmoved] = parts();
  const Geometry& first = bytes.begin < unmoved.bytes.begin ? geometry_ : old_geometry_;
  const Geometry& last = bytes.end <= moved.bytes.end ? geometry_ : old_geometry_;
  return {first.slices_around(bytes).begin, last.slices_around(bytes).end};
}

Range Placement::sources_of(Range slices) const {
  const Range stripes = geometry_.bytes_around(slices);
  const Range sources =
      old_geometry_.slices_around({stripes.begin, std::min(stripes.end, size_bytes_)});
  return {std::max(sources.begin, gap_end_), sources.end};
}

std::array<Placement::Part, 2> Placement::parts() const {
  const Range cut = geometry_.bytes_around({frontier_, frontier_});
  return {{{{0, std::min(cut.begin, size_bytes_)}, geometry_},
           {{std::min(cut.end, size_bytes_), size_bytes_}, old_geometry_}}};
}

}  // namespace gfraid
