// Which regions have been written lately, and which of their bits are already durable in the label.
//
// A write pins and marks its regions. A logged one may go on once the array is durably *in use*:
// the log names its region, so its `written` bit can wait for the next label. One that skips the
// log also needs its `exposed` bit to be durable. While a member is away, every write needs its
// `written` bit to be, since the logs that name it may be lost with the next members. A *sweep*
// clears bits: begin_sweep(), make every finished write durable and empty the log, then
// finish_sweep().
//
// Thread-safe. Only a region's first write after a sweep takes a lock that threads share.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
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

  // Joins are numbered from 1 at each start. Whoever joins later has missed no less.
  static constexpr uint32_t kAnyJoin = UINT32_MAX - 1;
  uint32_t join_of(const Uuid& member) const;
  // Whether a member that has returned by that join may have missed a write there.
  bool is_missed(uint64_t slice, uint32_t join = kAnyJoin) const {
    return regions_[slice / slices_per_region_].missed_by <= join;
  }
  // Calls `publish`, which puts a joining member into the roster, and atomically notes the regions
  // written so far as missed. The member gets every write that is marked after that.
  void note_join(const Uuid& member, const std::function<void()>& publish);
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

  // From now on, a write waits until its `written` bit is durable; or no longer.
  void insist_on_written_bits(bool insists);

  // For a start: every log has been given to note_logged().
  void note_logs_read() { knows_all_writes_ = true; }

  // Whether no write can be outside the `written` bits of a snapshot that is taken from now on,
  // once it is durable.
  bool has_every_written_bit() const { return insists_ && knows_all_writes_; }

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
  static constexpr uint32_t kNoJoin = UINT32_MAX;

  // Something that the label should say, and whether it does yet.
  struct Flag {
    bool wanted = false;
    std::atomic<bool> durable = false;

    bool clear();
  };
  // Changed only under the lock. The atomic fields may be read without it.
  struct Region {
    std::atomic<bool> written = false;
    std::atomic<bool> is_durably_written = false;
    Flag exposed;  // Has had writes that skip the log.
    std::atomic<bool> needs_resync = false;
    std::atomic<uint32_t> missed_by = kNoJoin;  // The first join that lacks a write here.
    std::atomic<uint64_t> last_sweep = 0;       // No pin that has marked it began in a later one.
  };

  Range regions_of(Range slices) const;
  bool is_marked(Range regions, uint64_t sweep, bool unlogged) const;
  void mark(Range regions, bool unlogged);

  uint64_t slices_ = 0;
  uint64_t slices_per_region_ = 0;
  std::vector<Region> regions_;
  Flag in_use_;
  bool has_new_marks_ = false;
  uint32_t joins_ = 0;
  std::map<Uuid, uint32_t> join_by_member_;
  std::atomic<bool> insists_ = false;
  bool knows_all_writes_;
  std::atomic<uint64_t> sweep_ = 1;
  uint64_t oldest_pin_ = 0;  // The pins of all earlier sweeps had ended when the last sweep began.
  Striped<Pins> pins_;
  mutable BriefMutex mutex_;
};

}  // namespace gfraid
