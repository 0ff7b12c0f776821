#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "metadata/sum_table.h"

namespace gfraid {

// The array's table of checksums, if it has one. That may change while the array runs.
class Checksums {
 public:
  Checksums(const OpenedArray& array, size_t cache_pages, const MemberSet& members,
            const DirtyMap& regions, const SpaceMap& space, Coverage& coverage, Ledger& ledger,
            Flusher& flusher, Host& host);

  // From any executor. A table stays valid for as long as this object.

  // The one that takes every change. Null if there is none.
  SumTable* table() const { return table_; }
  // The same, but null too where its sums are not to be believed: in a region that awaits a resync,
  // a cut may have come between a block and its sum (Rule 28).
  SumTable* table_for(uint64_t slice) const;
  // As in SumTable. They do nothing if there is none.
  Task<> make_room() const;
  Task<Errno> save() const;
  Task<Errno> save_and_stamp() const;

  // On the home executor only:

  // For a start, once the map of used space is up to date.
  Task<Errno> open();
  // Replaces the table with an empty one, or with none. Nothing may be written to the volume until
  // a new one is there.
  Task<Errno> replace(SumLayout layout, std::shared_ptr<Disk> device);
  // Goes over to a copy of the table, or to an empty one in that place. Nothing may be written to
  // the volume meanwhile.
  Task<Errno> move(edit::MoveTable edit);

  Task<> drain() const;

  // Whether every sum that is computed now could be kept.
  bool can_keep_all() const;
  // At least so many bytes of the volume are used, and have a sum.
  uint64_t covered_bytes() const;

 private:
  Task<Errno> open(const Label& label, std::shared_ptr<Disk> device);

  const size_t cache_pages_;
  const MemberSet& members_;
  const DirtyMap& regions_;
  const SpaceMap& space_;
  Coverage& coverage_;
  Ledger& ledger_;
  Flusher& flusher_;
  Host& host_;
  // These two are for the first table, as the start found them.
  const uint64_t found_generation_;
  std::shared_ptr<Disk> found_device_;
  // All but the last are closed and empty, but a read may still be looking at one.
  std::vector<std::unique_ptr<SumTable>> tables_;
  std::atomic<SumTable*> table_ = nullptr;
};

}  // namespace gfraid
