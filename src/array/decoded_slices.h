// What a degraded stream has decoded, or read in order to decode, and has not asked for yet. So a
// stream of requests that are smaller than a stripe reads and decodes each stripe only once.
//
// It holds what the members hold, so whoever changes a slice there must call forget() first. Runs
// on one shard's executor.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "array/slice_filter.h"
#include "base/buffer_pool.h"
#include "disk/roster.h"

namespace gfraid {

class DecodedSlices {
 public:
  struct Slice {
    uint64_t slice = 0;
    std::weak_ptr<const Roster> roster;
    std::vector<Buffer> data;  // By position. Each is whole, or empty.
    SliceFilter::Mark in_use;
  };

  // It drops the oldest slices to make room for a new one.
  explicit DecodedSlices(size_t most_buffers) : most_buffers_(most_buffers) {}

  bool has_room_for(const Geometry& geometry) const {
    return std::cmp_less_equal(geometry.data_members, most_buffers_);
  }

  // `geometry` is the widest that any slice has.
  void keep(Slice slice, const Geometry& geometry) {
    forget({slice.slice, slice.slice + 1});
    while ((slices_.size() + 1) * geometry.data_members > most_buffers_) slices_.pop_front();
    slices_.push_back(std::move(slice));
  }

  // Null if it is not there, or the members have changed since. The caller may take its buffers.
  Slice* find(uint64_t slice, const Roster& roster) {
    for (Slice& kept : slices_) {
      if (kept.slice == slice && kept.roster.lock().get() == &roster) return &kept;
    }
    return nullptr;
  }

  void forget(Range slices) {
    slices_.remove_if([slices](const Slice& kept) { return slices.contains(kept.slice); });
  }

 private:
  const size_t most_buffers_;
  std::list<Slice> slices_;  // The oldest first.
};

}  // namespace gfraid
