// Which regions have been written lately, and which of their bits are already durable in the label.
//
// A write pins and marks its regions, and may go on once their bits are durable. A *sweep* clears
// bits: begin_sweep(), make every finished write durable, then finish_sweep(). Thread-safe.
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

    // Sets the bits for a logged or unlogged write, and returns whether they are durable already.
    // If not, commit the ledger before writing.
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
  // Calls `publish`, which puts a joining member into the roster, and atomically notes the regions
  // written so far as missed. The member gets every write that is marked after that.
  void note_join(const std::function<void()>& publish);

  // Whether parity may not match the data in the slice's region, after a crash or in a new array.
  bool needs_resync(uint64_t slice) const;
  uint64_t regions_to_resync() const;
  // Marks every written region as needing a resync, and returns the slices of those regions.
  std::vector<Range> resync_written_regions();
  // The regions that lie wholly below `slice` have been resynced, durably.
  void mark_synced_below(uint64_t slice);

  Snapshot snapshot() const;
  void mark_durable(const Snapshot& snapshot);

  // With `keep_written`, the `written` bits stay set: a member that is away needs them to catch up.
  bool needs_sweep(bool keep_written) const;
  void begin_sweep();
  // Clears the bits of idle regions; if `lazy`, not of those used shortly before the sweep. Returns
  // whether anything changed.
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
    Flag exposed;  // Has had writes that skip the log.
    bool needs_resync = false;
    bool missed = false;
    uint32_t pins = 0;
    uint64_t last_sweep = 0;  // The value of `sweep_` when a pin on it was last released.
  };

  const uint64_t slices_;
  const uint64_t slices_per_region_;
  mutable BriefMutex mutex_;
  std::vector<Region> regions_;
  Flag in_use_;
  uint64_t sweep_ = 0;
};

}  // namespace gfraid
