#pragma once

#include <span>

#include "base/range_lock.h"
#include "journal/journal.h"
#include "metadata/metadata.h"
#include "stripe/handover.h"

namespace gfraid {

// Moves space between used and unused, in the order that Rules 23 to 26 demand.
//
//                 fill, with no log
//                  .--------------.                claim: zero what is not filled, flush,
//                  v              |                and log it if anything was
//     unsynced, synced or zeroed -'  --------------------------------------------------->  used
//        |                  ^        <---------------------------------------------------
//        '------------------'                      free: log it, then tell the members
//     initialize: to zeroed, or to synced where zeros rest on a discard
//
// Fills share their units' lock, and every other step has it alone. Ranges are of slices. Any
// executor may use it, and it fails only if the array has halted.
class Allocator {
 public:
  // A write of whole slices into unused space. They must not be claimed or freed while it lives.
  struct Fill {
    Errno error = 0;
    RangeLock::Hold hold;  // Null if some of the space is used, or after an error.
  };

  struct Step {
    Errno error = 0;
    uint64_t end = 0;    // Nothing is left to do below it. It may be past what was asked for.
    uint64_t bytes = 0;  // About what each member had to read or write.
  };

  enum class Leaving {
    anything,  // The members that can, deallocate the space.
    zeros,     // On every member.
  };

  Allocator(Metadata& metadata, Journal& journal, Handover& handover);

  // The caller then writes the slices in place, and calls end_fill() before it lets go.
  Task<Fill> begin_fill(Range slices);
  void end_fill(Range slices);
  // Makes the units around `slices` used, as they must be before a logged write or a repair.
  Task<Errno> claim(Range slices);
  // Makes every completed fill durable.
  Task<Errno> claim_filled();
  // Makes whole units unused, durably. The caller keeps all else away from them.
  Task<Errno> free(Range slices, Leaving leaving);

  // For a pass over the data: returns the first of `slices` that it must visit, or their end. Rows
  // before that are no longer in doubt.
  Task<uint64_t> skip_unused(Range slices);
  // Takes one step towards zeros in the unsynced space of `slices`. With `for_newcomers`, in all of
  // their unused space, as far as members that are not yet initialized need that. It writes
  // at least one unit, and else at most `most_bytes` of a member.
  Task<Step> initialize(Range slices, bool for_newcomers, uint64_t most_bytes);

  // Cools the blocks of the map that are idle, and saves it.
  Task<Errno> save_map(bool lazy);

 private:
  Task<Errno> keep_fills_few();
  Task<Errno> heat(Range units);
  Task<Errno> claim_locked(std::span<const Range> units);
  Task<bool> zero_gaps(std::span<const SpaceMap::Run> gaps, const Roster& roster);
  Task<Errno> flush_zeros();
  Task<Errno> record_filled(std::vector<Range> units, const Roster& roster);
  Task<Errno> record(std::span<const Range> units, const Roster& roster,
                     std::span<const LogExtent::Kind> kinds, std::function<void()> take_effect);
  void free_in_sync(Range units);
  Task<Errno> clear(SpaceMap::Run run);

  const MemberSet& members_;
  DirtyMap& regions_;
  Doubts& doubts_;
  SpaceMap& space_;
  MapStore& store_;
  const Checksums& checksums_;
  Ledger& ledger_;
  Flusher& flusher_;
  Journal& journal_;
  Handover& handover_;
  const Geometry geometry_;  // Only for the width of its slices. The rest may be out of date.
  RangeLock locks_;
  Semaphore zeroing_{32};  // Each claim that zeroes has a request out on every member.
};

}  // namespace gfraid
