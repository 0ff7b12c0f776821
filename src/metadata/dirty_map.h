// Which regions have been written lately, and which of their bits are already durable in the label.
//
// A write pins and marks its regions. A logged one may go on once the array is durably *in use*:
// the log names its region, so its `written` bit can wait for the next label. One that skips the
// log also needs its `exposed` bit to be durable. A *sweep* clears bits: begin_sweep(), make every
// finished write durable and empty the log, then finish_sweep().
//
// Thread-safe. Only a region's first write after a sweep takes a lock that threads share.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "base/brief_mutex.h"
#include "base/range_set.h"
#include "base/recycled.h"
#include "base/striped.h"
#include "format/label.h"

namespace gfraid {

class DirtyMap {
  // One thread's pins, counted by the sweep in which they began.
  struct Pins {
    BriefMutex mutex;
    RecycledMap<uint64_t, int> counts;
  };

 public:
  // What a label round is about to make durable.
  struct Snapshot {
    RegionBits bits;
    bool in_use = false;  // md is to see the array as dirty.
  };

  // Once it has marked the regions of some slices, keeps them from being cleared while it lives.
  class RegionPin {
   public:
    RegionPin(DirtyMap& map, Range slices);
    RegionPin(const RegionPin&) = delete;
    ~RegionPin();

    // Sets the bits for a logged or unlogged write, and returns whether it may go on. If not,
    // commit the ledger first.
    bool mark(bool unlogged);

   private:
    DirtyMap& map_;
    Pins& pins_;
    Range regions_;
    uint64_t sweep_ = 0;
  };

  DirtyMap(const Label& label, bool in_use);

  // Takes over the regions of a label that has been resized. Nothing else may be using the map.
  void resize(const Label& label);

  uint64_t slices_per_region() const { return slices_per_region_; }
  bool is_written(uint64_t slice) const { return regions_[slice / slices_per_region_].written; }

  // Whether a member that has returned may have missed a write there.
  bool is_missed(uint64_t slice) const { return regions_[slice / slices_per_region_].missed; }
  // Calls `publish`, which puts a joining member into the roster, and atomically notes the regions
  // written so far as missed. The member gets every write that is marked after that.
  void note_join(const std::function<void()>& publish);
  // For a start: the log shows that these slices were written before it.
  void note_logged(Range slices);

  // Whether parity may not match the data in the slice's region, after a crash.
  bool needs_resync(uint64_t slice) const {
    return regions_[slice / slices_per_region_].needs_resync;
  }
  // In any of their regions.
  bool needs_resync(Range slices) const;
  uint64_t regions_to_resync() const;
  // The slices of each.
  std::vector<Range> list_regions_to_resync() const;
  // For a start: marks their regions as written, and as needing a resync.
  void resync(Range slices);
  // Marks every written region as needing a resync, and returns the slices of those regions.
  std::vector<Range> resync_written_regions();
  // The regions that lie wholly below `slice` have been resynced, durably.
  void mark_synced_below(uint64_t slice);

  // Whether some write may be waiting for a mark to become durable.
  bool has_new_marks() const;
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
    std::atomic<bool> durable = false;

    bool clear();
  };
  // Changed only under the lock. The atomic fields may be read without it.
  struct Region {
    std::atomic<bool> written = false;
    Flag exposed;  // Has had writes that skip the log.
    std::atomic<bool> needs_resync = false;
    std::atomic<bool> missed = false;
    std::atomic<uint64_t> last_sweep = 0;  // No pin that has marked it began in a later one.
  };

  Range regions_of(Range slices) const;
  bool is_marked(Range regions, uint64_t sweep, bool unlogged) const;
  void mark(Range regions, bool unlogged);

  uint64_t slices_ = 0;
  uint64_t slices_per_region_ = 0;
  std::vector<Region> regions_;
  Flag in_use_;
  bool has_new_marks_ = false;
  std::atomic<uint64_t> sweep_ = 1;
  uint64_t oldest_pin_ = 0;  // The pins of all earlier sweeps had ended when the last sweep began.
  Striped<Pins> pins_;
  mutable BriefMutex mutex_;
};

}  // namespace gfraid
