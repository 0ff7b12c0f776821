// One shard's writes that have not gone to the members yet. It only keeps the books: the shard
// decides when a slice is written back.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "array/slice_filter.h"
#include "frontend/payload.h"
#include "stripe/update.h"

namespace gfraid {

// A piece of a payload, and where it lies in the array.
struct PlacedPiece {
  Geometry::Place place;
  Payload::Piece* piece;
  int data_members;  // Of that slice.

  static PlacedPiece of(Payload::Piece& piece, const Placement& placement) {
    const Geometry::Place place = placement.locate(piece.volume_offset);
    return {place, &piece, placement.geometry_of(place.slice).data_members};
  }
};

class StripeCache {
 public:
  // A slice's changes, and the permits for their buffers.
  struct Contents {
    Permit permit;
    SliceUpdate update;
    SliceFilter::Mark pending;
  };

  StripeCache(const Geometry& geometry, size_t buffers, Handover::Shelf& shelf)
      : geometry_(geometry), space_(buffers), shelf_(shelf) {}

  // Null if that position has no cached sectors.
  const Change* find(Geometry::Place place) const;

  // Null if the slice is not cached.
  SliceUpdate* find(uint64_t slice);

  // False only if the slice is not cached, and no Contents that take() returned for it still exist.
  // Any thread may call this, and the next.
  bool may_be_pending(uint64_t slice) const { return pending_.may_contain(slice); }
  // The same, of all slices.
  bool has_pending() const { return !space_.is_unused(); }

  // How many buffers insert() would keep of these pieces, which lie in one slice.
  size_t buffers_needed(std::span<const PlacedPiece> pieces) const;
  Semaphore::Waiter reserve(size_t buffers) { return space_.acquire(buffers); }
  // Takes the pieces' buffers, or copies from them. `permit` is for at least buffers_needed().
  void insert(std::span<const PlacedPiece> pieces, Permit permit);

  // The next three mark slices as *scheduled* for write-back, and return them. The caller must see
  // to it that take() is called for each.
  //
  // Schedules the stripe that `slice` is in, once every sector of it is cached.
  Range schedule_if_whole(uint64_t slice);
  // Once unscheduled slices fill half the cache, schedules the least recently written half of them.
  std::vector<uint64_t> schedule_overflow();
  // Schedules the slices that have not been written since the last call. Those that have nothing
  // volatile are left, unless `with_intents`.
  std::vector<uint64_t> schedule_idle(bool with_intents);

  bool is_whole(uint64_t slice) const;
  std::optional<Contents> take(uint64_t slice);

  template <class Visitor>
  void for_each(Visitor visit) const {
    for (const auto& entry : entries_) visit(entry.second.contents.update);
  }

 private:
  struct Entry {
    Contents contents;
    int whole_positions = 0;
    bool is_scheduled_as_whole = false;
    uint64_t last_period = 0;
    std::optional<RecycledList<uint64_t>::iterator> unscheduled;
  };

  Entry& touch(uint64_t slice, int data_members);
  void merge(Payload::Piece& piece, Change& change);
  uint64_t schedule(uint64_t slice);

  const Geometry geometry_;  // Only for its chunks and slices. The rest may be out of date.
  Semaphore space_;
  Handover::Shelf& shelf_;
  SliceFilter pending_;
  RecycledHashMap<uint64_t, Entry> entries_;
  RecycledList<uint64_t> unscheduled_;  // The least recently written first.
  size_t unscheduled_buffers_ = 0;
  uint64_t period_ = 0;
};

}  // namespace gfraid
