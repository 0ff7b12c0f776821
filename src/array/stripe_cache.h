// One shard's writes that have not gone to the members yet. It only keeps the books: the shard
// decides when a slice is written back.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "array/pending_filter.h"
#include "frontend/payload.h"
#include "stripe/update.h"

namespace gfraid {

class StripeCache {
 public:
  // A slice's changes, and the permits for their buffers.
  struct Contents {
    RecycledVector<Permit> permits;
    SliceUpdate update;
    PendingFilter::Mark pending;
  };

  StripeCache(const Geometry& geometry, size_t buffers) : geometry_(geometry), space_(buffers) {}

  // Null if that position has no cached sectors.
  const Change* find(Geometry::Place place) const;

  // False only if the slice is not cached, and no Contents that take() returned for it still exist.
  // This is the only method that any thread may call.
  bool may_be_pending(uint64_t slice) const { return pending_.may_contain(slice); }

  // Takes the piece's buffer, or copies from it. Waits if the cache is full.
  Task<> insert(Geometry::Place place, Payload::Piece& piece);

  // The next three mark slices as *scheduled* for write-back, and return them. The caller must see
  // to it that take() is called for each.
  //
  // Schedules the stripe that `slice` is in, if every sector of it is cached.
  std::vector<uint64_t> schedule_if_whole(uint64_t slice);
  // Once unscheduled slices fill half the cache, schedules the least recently written half of them.
  std::vector<uint64_t> schedule_overflow();
  // Schedules the slices that have not been written since the last call.
  std::vector<uint64_t> schedule_idle();

  std::optional<Contents> take(uint64_t slice);
  std::vector<uint64_t> slices() const;

 private:
  struct Entry {
    Contents contents;
    int whole_positions = 0;
    uint64_t last_period = 0;
    std::optional<RecycledList<uint64_t>::iterator> unscheduled;
  };

  uint64_t schedule(uint64_t slice);

  const Geometry geometry_;
  Semaphore space_;
  PendingFilter pending_;
  RecycledHashMap<uint64_t, Entry> entries_;
  RecycledList<uint64_t> unscheduled_;  // The least recently written first.
  size_t unscheduled_buffers_ = 0;
  uint64_t period_ = 0;
};

}  // namespace gfraid
