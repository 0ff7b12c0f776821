#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "base/brief_mutex.h"
#include "base/range_set.h"
#include "format/label.h"

namespace gfraid {

// Which space holds data. It only keeps the books: the Allocator decides, and the MapStore makes
// them durable.
//
//   - A unit that is unused here is durably so. One that is used may have to wait for the log.
//   - A slice of an unused unit is *filled* once clients have written all of it without the log.
//     That is known only here, so a cut forgets the write, until the unit is *claimed*.
//   - Nothing is written into a unit that is `synced` or `zeroed` unless its block of the map is
//     durably *hot*. After a cut, the unused units of a hot block are `unsynced`.
//
// Ranges are of slices. Those that change a state, or fill, must be locked in the Allocator, and
// all but those that fill are whole units. Thread-safe; to look at a used unit takes no lock.
class SpaceMap {
 public:
  struct Run {
    Range slices;
    Space state = Space::used;
  };

  // One block of the map, on its way to the members.
  struct Block {
    uint64_t index = 0;
    bool has_claims = false;  // Some unit has become used since the last save.
    std::array<MapSector, kSectorsPerMapBlock> sectors;
  };

  // All is used until the map has been loaded.
  explicit SpaceMap(const Label& label);

  // What the label says, or will once it has set room aside.
  const MapLayout& layout() const { return layout_; }
  uint64_t slices() const { return slices_; }
  uint64_t slices_per_unit() const { return slices_per_unit_; }
  Range units_around(Range slices) const;
  // Empty, at the end of `slices`, if they hold no whole unit.
  Range units_within(Range slices) const;

  Space state_of(uint64_t slice) const;
  bool is_used(uint64_t slice) const { return state_of(slice) == Space::used; }
  // The longest run of one state that `slices` begin with.
  Run first_run(Range slices) const;
  std::vector<Run> runs(Range slices) const;
  // The first of `slices` that is in `state`, or else their end.
  uint64_t find(Space state, Range slices) const;
  bool is_all(Space state, Range slices) const;
  bool has_any(Space state, Range slices) const { return find(state, slices) < slices.end; }

  // Whether the slice is used or filled. Any other reads as zeros.
  bool holds_data(uint64_t slice) const;
  RangeSet filled_within(Range slices) const;
  // The whole units around those.
  RangeSet filled_units(Range slices) const;
  size_t filled_ranges() const { return filled_ranges_; }
  // Changes before the members lose the slice's bytes. A read that takes no lock compares it.
  uint32_t times_freed(uint64_t slice) const {
    return times_freed_[slice / slices_per_unit_ % times_freed_.size()];
  }

  // Those that are used or filled.
  uint64_t count_data_slices(Range slices) const;
  // The same in bytes of the volume, dead positions and all.
  uint64_t count_data_bytes(const Placement& placement, Range slices) const;

  bool has_unsynced() const { return unsynced_units_ > 0 || !is_loaded_; }
  // Whether a unit near `slices` may be used, with nothing durable to say so yet.
  bool has_unsaved_claims(Range slices) const;

  // Also forgets what was filled there.
  void set(Range slices, Space state);
  void fill(Range slices);
  // Returns whether their blocks are durably hot. If not, save the map.
  bool heat(Range slices);
  // The slices of each hot block; if `lazy`, not of those heated since the last call.
  std::vector<Range> list_idle_hot_blocks(bool lazy);
  void cool(Range slices);

  // For the MapStore:

  // Becomes a map of that geometry, whose units are multiples of the present ones. Each of them
  // must be all used or all unused by now, and nothing else may be using the map.
  void resize(const Geometry& geometry, const MapLayout& layout);

  // Takes a sector as it was found, without the effect of `is_hot`.
  void load(uint64_t index, const MapSector& sector);
  void finish_loading() { is_loaded_ = true; }
  Range slices_of_sector(uint64_t index) const;
  void mark_unsaved(Range slices);
  std::vector<Block> begin_save();
  void finish_save(const std::vector<Block>& saved);

 private:
  struct BlockState {
    bool is_unsaved = false;
    bool has_new_claims = false;  // Since the last save began.
    std::atomic<bool> has_unsaved_claims = false;
    bool is_hot = false;
    bool is_durably_hot = false;
    bool was_heated_lately = false;
  };

  Range unit_numbers(Range slices) const;
  Range slices_of(Range unit_numbers) const;
  Range block_numbers(Range slices) const;
  uint64_t find_first(Space state, bool is_wanted, Range slices) const;
  void store(uint64_t word, uint64_t bits);

  MapLayout layout_;
  uint64_t slices_;
  uint64_t slices_per_unit_;

  mutable BriefMutex mutex_;  // For every change. The atomic fields may be read without it.
  std::vector<std::atomic<uint64_t>> words_;
  std::vector<BlockState> blocks_;
  RangeSet filled_;
  std::atomic<size_t> filled_ranges_ = 0;
  std::atomic<uint64_t> unsynced_units_ = 0;
  std::atomic<bool> is_loaded_;  // Or there is no need to: the label knows of nothing unsynced.
  std::array<std::atomic<uint32_t>, 1021> times_freed_{};  // Units share them.
};

}  // namespace gfraid
