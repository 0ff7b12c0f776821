// What a worker has answered, but a recovery of the members would not find. It lies in shared
// memory, and is true whenever the worker may be killed, so that the next can take over (P10).
//
//   - A cached write has an Entry from before it is answered until the members have it.
//   - A fill is listed from when the members have all of it until it is claimed, freed or filled
//     again.
//   - A member's failure is noted before anything relies on a write that it has missed.
//
// Any executor may use it, but a Shelf and its entries belong to one.
#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "base/buffer_pool.h"
#include "stripe/inheritance.h"

namespace gfraid {

class Handover {
 public:
  // One shard's slots.
  class Shelf {
   public:
    explicit Shelf(std::span<handover::Slot> slots);

   private:
    friend Handover;
    std::vector<handover::Slot*> free_;
    alignas(128) uint64_t serial_ = 0;
  };

  // Describes one buffer, and must be destroyed before that is. Meanwhile its sectors may change
  // only while a later entry has them.
  class Entry {
   public:
    Entry() = default;
    Entry(Entry&& other) noexcept
        : shelf_(other.shelf_), slot_(std::exchange(other.slot_, nullptr)) {}
    ~Entry();

    // Takes effect at once, in place of what it described before, and makes it the latest.
    void describe(Shelf& shelf, uint64_t volume_offset, const Buffer& buffer, SectorSet sectors);

   private:
    Shelf* shelf_ = nullptr;
    handover::Slot* slot_ = nullptr;
  };

  static size_t bytes_for(size_t shards, size_t cache_buffers);

  // `memory` is the preface of the pool that the buffers come from.
  Handover(std::span<std::byte> memory, const Uuid& array_uuid, size_t shards,
           size_t cache_buffers);

  Shelf& shelf(size_t shard) { return shelves_[shard]; }

  void add_fill(Range slices);
  void remove_fills(Range slices);
  // FailureCause::none for a member that joins.
  void note_failure(int member_number, FailureCause cause);
  // Call it before an entry goes whose write has not reached the members. Nobody can then take
  // over.
  void spoil();

  // Until this handover takes its place, failures must go into that of the worker before. Null ends
  // that.
  void forward_failures_to(Inheritance* predecessor);

 private:
  handover::Layout layout_;
  std::deque<Shelf> shelves_;

  BriefMutex mutex_;  // Guards the next two.
  RangeSet filled_;
  Inheritance* predecessor_ = nullptr;
};

}  // namespace gfraid
