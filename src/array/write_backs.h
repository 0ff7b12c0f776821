// Takes one shard's writes from its cache to the members: whole stripes in windows, and the rest a
// slice at a time. Runs on the shard's executor.
#pragma once

#include <vector>

#include "array/decoded_slices.h"
#include "array/pacer.h"
#include "array/slice_locks.h"
#include "array/stripe_cache.h"
#include "journal/intent_log.h"

namespace gfraid {

// Writes that have left the cache, and may not have reached the members yet.
struct WriteBack {
  SliceUpdate* update;
  uint64_t serial;  // Unique among the shard's write-backs.
};

class WriteBacks {
 public:
  WriteBacks(ShardContext& context, IntentLog& intents, StripeCache& cache, SliceLocks& locks,
             DecodedSlices& decoded, Pacer& pacer, size_t shards);

  // Null if the slice is not being written back.
  const WriteBack* find(uint64_t slice) const;
  // The slices that have an update, cached or under way, of which `is_wanted` holds.
  template <class Predicate>
  RecycledSet<uint64_t> pending(Predicate is_wanted) const {
    RecycledSet<uint64_t> slices;
    const auto consider = [&](const SliceUpdate& update) {
      if (is_wanted(update)) slices.insert(update.slice);
    };
    for (const auto& entry : running_) consider(*entry.second.update);
    cache_.for_each(consider);
    return slices;
  }

  // These take slices that the cache has scheduled. Whole ones wait for the end of the executor's
  // turn, or for start_windows(), so that their neighbours can join them.
  void start_whole(Range slices);
  void start_in_turn(std::vector<uint64_t> slices);
  void start_windows(Priority priority);

  // Returns when the members have all that those slices had, in the cache or under way.
  Task<> finish(const RecycledSet<uint64_t>& slices, Priority priority);
  // The same, but only for what is under way.
  Task<> wait_for(uint64_t slice);
  Task<> drain() { return background_.join(); }

 private:
  // A slice that has left the cache.
  struct Taken {
    SliceLocks::Lock lock;
    StripeCache::Contents contents;

    uint64_t slice() const { return contents.update.slice; }
  };

  Task<> start_windows_soon();
  Task<> write_window(RecycledVector<Taken> slices, Priority priority);
  Task<> write_slice_in_turn(uint64_t slice);
  Task<> write_slice(uint64_t slice, Priority priority);
  Task<Errno> retry(SliceUpdate& update, ReadRetries& retries);
  Errno give_up(uint64_t slice, Errno cause);
  void begin(SliceUpdate& update);
  void end(const SliceUpdate& update, Errno error);

  ShardContext& context_;
  IntentLog& intents_;
  StripeCache& cache_;
  SliceLocks& locks_;
  DecodedSlices& decoded_;
  Pacer& pacer_;

  Semaphore places_;                // Bounds the single slices that are being written.
  RecycledVector<uint64_t> whole_;  // Waiting for their windows.
  RecycledHashMap<uint64_t, WriteBack> running_;  // By slice.
  uint64_t count_ = 0;
  TaskGroup background_;
};

}  // namespace gfraid
