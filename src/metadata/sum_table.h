#pragma once

#include <array>
#include <span>

#include "base/range_lock.h"
#include "base/signal.h"
#include "metadata/coverage.h"
#include "metadata/sum_cache.h"
#include "metadata/sum_shares.h"

namespace gfraid {

// One table of checksums: its cache, and when that is filled and written. Nothing fails for want of
// it: a sum that cannot be had is unknown.
//
// A block's sum is changed only under its slice's lock. It is put here no sooner than a cut can no
// longer undo the write, and is saved before the log or the regions forget that write (Rule 27).
// Sums of unused space mean nothing. Any executor may use it.
class SumTable {
 public:
  SumTable(const Label& label, std::shared_ptr<Disk> device, size_t cache_pages,
           const MemberSet& members, const SpaceMap& space, Coverage& coverage, Ledger& ledger,
           Flusher& flusher, Host& host);

  const SumShares& shares() const { return shares_; }

  // Call it first, once the map of used space is up to date.
  Task<Errno> open();
  // Waits for the writes in the background. On the home executor only.
  Task<> drain() { return background_.join(); }
  // Nothing is written after it.
  Task<> close();

  // Of the consecutive blocks that begin at `volume_offset`. try_get() needs no I/O, or fails.
  bool try_get(uint64_t volume_offset, std::span<Sum> sums);
  Task<> get(uint64_t volume_offset, std::span<Sum> sums, Priority priority);
  // Of a slice's data: all the rows of one position, and then of the next. Those of a dead
  // position are unknown.
  bool try_get_slice(uint64_t slice, std::span<Sum> sums);
  Task<> get_slice(uint64_t slice, std::span<Sum> sums, Priority priority);
  // The same from the newest copy, even if a sick member must be waited for. Nothing may be called
  // bad on the word of the others.
  Task<> confirm_slice(uint64_t slice, std::span<Sum> sums, Priority priority);
  // Reads the copies of the slice's pages that were not waited for, so that bad ones are mended.
  Task<> check_copies(uint64_t slice);

  // Waits while too much of the cache is dirty. Call it some time before each change.
  Task<> make_room();
  bool has_room() const { return cache_.dirty_count() < (cache_.capacity() + 1) / 2; }
  void put(uint64_t volume_offset, std::span<const Sum> sums);
  // Gives one sum to every data block of `slices`. fill() makes room as it goes.
  void put_all(Range slices, Sum sum);
  Task<> fill(Range slices, Sum sum);
  // Has the slice's pages rewritten, if a member that is being rebuilt should hold them.
  void give_to_lagging_members(uint64_t slice);

  // Makes every change so far durable. It fails only if the array has halted.
  Task<Errno> save();
  // The same, but every share gets a new stamp and the label's newest mark even if nothing has
  // changed.
  Task<Errno> save_and_stamp();

  // As SumShares::extend().
  Task<> make_room_for_volume(uint64_t volume_bytes);

  // From begin_copy() to end_copy(), whatever is written also goes to the table that `moved` names.
  // copy_from() sees to that for some pages, and returns the page that it has come to.
  Task<> begin_copy(const Label& moved);
  Task<uint64_t> copy_from(uint64_t page);
  Task<> end_copy();

 private:
  Placement placement() const { return members_.roster()->placement(); }
  Range pages_of(Range volume_bytes) const;
  Range pages_of_slice(uint64_t slice) const;
  uint64_t pages_in_a_batch() const;
  Range with_read_ahead(Range pages, Priority priority);
  Task<> load(Range pages, Priority priority, SumCache::Loading least);
  bool take(uint64_t page, const SumShares::Found& found);
  Range slices_of_page(uint64_t page) const;
  bool lacks_used_sums(uint64_t index, const SumPage& page) const;
  Task<> start_writing();
  Task<> write_in_background(Permit only_one);
  TableVersion next_version();
  Task<> write_ahead();
  Task<Errno> write_dirty_pages();
  Task<Errno> write_batch(std::span<const Range> batch);
  Task<> write(Range pages, bool is_wanted);
  Task<Errno> attach_shares();

  const SumLayout layout_;
  const MemberSet& members_;
  const SpaceMap& space_;
  Coverage& coverage_;
  Ledger& ledger_;
  Flusher& flusher_;
  Host& host_;
  SumCache cache_;
  SumShares shares_;
  RangeLock loading_;  // Both are of pages.
  RangeLock loading_fully_;
  // A read-only array changes no page. These bytes of the volume have no sums instead.
  RangeSet changed_in_memory_;

  BriefMutex streams_mutex_;
  std::array<Range, 16> streams_{};  // The pages that recent misses have loaded.
  size_t next_stream_ = 0;

  Semaphore writing_;  // Guards the next three.
  std::optional<SumShares> copy_;
  uint64_t writes_ = 0;
  bool is_closed_ = false;
  std::atomic<bool> needs_stamp_ = false;
  Semaphore writing_in_background_;
  TaskGroup background_;
};

}  // namespace gfraid
