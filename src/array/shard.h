// A share of the volume's stripes, with their cache and locks. Every method runs on the shard's own
// executor unless it says otherwise, so none of that is shared.
//
// Every write that has completed is in the cache, or being written back under its slice's lock, or
// on the members. If a write-back fails, the array has halted, so the next flush fails too.
#pragma once

#include <vector>

#include "array/options.h"
#include "array/slice_reader.h"
#include "array/write_backs.h"
#include "journal/intent_log.h"
#include "stripe/repair.h"

namespace gfraid {

class Shard {
 public:
  Shard(Executor& executor, std::unique_ptr<ShardContext> context, IntentLog& intents,
        Handover::Shelf& shelf, const Geometry& geometry, const MemoryPlan& plan);

  // From any executor:

  Executor& executor() const { return executor_; }
  ShardContext& context() const { return *context_; }
  Semaphore::Waiter reserve_cache(size_t buffers) { return cache_.reserve(buffers); }
  bool has_pending_writes() const { return cache_.has_pending(); }
  Task<Errno> read_from_any_executor(PlacedPiece placed);
  // Writes pieces of one slice to the members, on the executor of `caller` and with its context.
  // Returns false, with nothing changed, if the slice is busy or the write would have to wait.
  // As with a write-back, a failure shows in the next flush.
  Task<bool> write_through_from(Shard& caller, std::span<const PlacedPiece> pieces);

  // On the shard's executor:

  Task<Errno> read(std::span<PlacedPiece> pieces);
  // With `fua`, ends as make_safe() does.
  Task<> write(std::span<PlacedPiece> pieces, bool fua);
  Task<RepairResult> repair(uint64_t slice, RepairMode mode, ReadRetries& retries);

  // Hands every completed write to the members, or queues it for the intent log. It is durable
  // once they, or that log, have been flushed.
  Task<> make_safe();
  // Writes every completed write in `slices` to the members.
  Task<> write_back(Range slices);
  Task<> write_back_intents();
  // Those of `slices` that have completed writes which may not be on the members yet.
  Task<std::vector<uint64_t>> list_pending(Range slices);
  // Starts to write back the slices that have not been written to since the last call. Those that
  // are wholly in the intent log go only `with_intents`.
  Task<> write_back_idle(bool with_intents);
  // Waits for all that runs in the background.
  Task<> drain() { return write_backs_.drain(); }

  // hold() writes back `slices` and blocks operations on them. Until release(), the caller may
  // change them directly through the journal.
  Task<> hold(Range slices);
  Task<> release();

 private:
  Task<> make_slices_safe(const RecycledSet<uint64_t>& slices);
  RecycledSet<uint64_t> pending_within(Range slices) const;
  void add_intents(SliceUpdate& update);

  Executor& executor_;
  std::unique_ptr<ShardContext> context_;
  IntentLog& intents_;
  StripeCache cache_;
  SliceLocks locks_;
  DecodedSlices decoded_;
  Pacer pacer_{executor_};
  WriteBacks write_backs_;
  SliceReader reader_{*context_, cache_, write_backs_, locks_, decoded_};
};

}  // namespace gfraid
