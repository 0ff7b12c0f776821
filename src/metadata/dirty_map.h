// Which regions have been written lately, and which of that the label already says.
//
// A write enters its regions first, and may go on once their bits are durable. Bits are cleared by
// sweeps: begin one, make every finished write durable, then finish it. Thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "base/brief_mutex.h"
#include "base/range_set.h"
#include "format/label.h"

namespace gfraid {

class DirtyMap {
 public:
  // What a label round is about to make durable.
  struct Snapshot {
    RegionBits bits;
    bool in_use = false;  // md is to see the array as dirty.
  };

  // Keeps the regions of some slices from being cleared while it lives.
  class RegionPin {
   public:
    RegionPin(DirtyMap& map, Range slices);
    RegionPin(const RegionPin&) = delete;
    ~RegionPin();

    // Sets the bits for a logged or unlogged write. If it returns false, commit the ledger first.
    bool mark(bool unlogged);

   private:
    DirtyMap& map_;
    Range regions_;
  };

  DirtyMap(const Label& label, bool in_use);

  uint64_t slices_per_region() const { return slices_per_region_; }
  bool is_written(uint64_t slice) const;

  // Whether a member that has returned may have missed a write there.
  bool is_missed(uint64_t slice) const;
  // `publish` makes a member take every write that is marked from then on.
  void note_join(const std::function<void()>& publish);

  // A *needs_resync* region's parity may not match its data, because of a crash or a new array.
  bool needs_resync(uint64_t slice) const;
  uint64_t regions_to_resync() const;
  // Returns their slices.
  std::vector<Range> resync_written_regions();
  // The regions that lie wholly below `slice` have been resynced, durably.
  void mark_synced_below(uint64_t slice);

  Snapshot snapshot() const;
  void mark_durable(const Snapshot& snapshot);

  // `written` bits stay while `keep_written`: a member that is away catches up from them.
  bool needs_sweep(bool keep_written) const;
  void begin_sweep();
  // Spares what was used shortly before the sweep, if `lazy`. Returns whether anything changed.
  bool finish_sweep(bool keep_written, bool lazy);

 private:
  // Something that the label should say, and whether it does yet.
  struct Flag {
    bool wanted = false;
    bool durable = false;

    bool clear() { return std::exchange(*this, {}).wanted; }
  };
  struct Region {
    Flag written;
    Flag exposed;  // To writes that skip the log.
    bool needs_resync = false;
    bool missed = false;
    uint32_t pins = 0;
    uint64_t last_sweep = 0;  // The latest that had begun when it was last left.
  };

  const uint64_t slices_;
  const uint64_t slices_per_region_;
  mutable BriefMutex mutex_;
  std::vector<Region> regions_;
  Flag in_use_;
  uint64_t sweep_ = 0;
};

}  // namespace gfraid
