// A share of the volume's stripes, with their cache and locks. Except for read_from_any_executor(),
// every method runs on the shard's own executor, so none of that is shared.
//
// Every write that has completed is in the cache, or being written back under its slice's lock, or
// on the members. If a write-back fails, the array has halted, so the next flush fails too.
#pragma once

#include <vector>

#include "array/pacer.h"
#include "array/slice_locks.h"
#include "array/slice_reader.h"
#include "array/stripe_cache.h"
#include "stripe/repair.h"
#include "stripe/shard_context.h"

namespace gfraid {

class Shard {
 public:
  Shard(Executor& executor, std::unique_ptr<ShardContext> context, const Geometry& geometry,
        size_t cache_buffers)
      : executor_(executor), context_(std::move(context)), cache_(geometry, cache_buffers) {}

  Executor& executor() const { return executor_; }

  Task<Errno> read(std::span<PlacedPiece> pieces);
  Task<Errno> read_from_any_executor(PlacedPiece placed);
  // With `write_through`, returns only when the members have the pieces, if only in their caches.
  Task<> write(std::span<PlacedPiece> pieces, bool write_through);
  Task<RepairResult> repair(uint64_t slice, RepairMode mode, ReadRetries& retries);

  // Writes every completed write in `slices` to the members.
  Task<> write_back(Range slices);
  // Starts to write back the slices that have not been written to since the last call.
  Task<> write_back_idle();
  // Waits for all that runs in the background.
  Task<> drain() { return background_.join(); }

  // hold() writes back `slices` and blocks operations on them. Until release(), the caller may
  // change them directly through the journal.
  Task<> hold(Range slices);
  Task<> release(Range slices);

 private:
  void start(uint64_t slice);
  void start_soon(const std::vector<uint64_t>& scheduled);
  Task<> write_back_in_turn(uint64_t slice);
  Task<> write_back_all(const RecycledSet<uint64_t>& slices);
  Task<> write_back_slice(uint64_t slice, Priority priority);
  Task<Errno> retry_update(SliceUpdate& update, ReadRetries& retries);

  Executor& executor_;
  std::unique_ptr<ShardContext> context_;
  StripeCache cache_;
  SliceLocks locks_;
  // Bounds the write-backs in flight. Each has some KiB of state, which must not grow
  // with the cache.
  Semaphore write_back_places_{512};
  Pacer pacer_{executor_};
  WriteBacks write_backs_;
  uint64_t write_back_count_ = 0;
  SliceReader reader_{*context_, cache_, write_backs_, locks_};
  TaskGroup background_;
};

}  // namespace gfraid
