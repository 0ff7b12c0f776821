#pragma once

#include "base/semaphore.h"
#include "metadata/checksums.h"
#include "metadata/ledger.h"
#include "metadata/member_set.h"
#include "metadata/space_map.h"

namespace gfraid {

// Keeps the map of used space on the members. Every active member has all of it, so it survives
// whatever the array does. Between two saves the log names the changes, and so after a cut an old
// sector serves as well as a new one.
class MapStore {
 public:
  MapStore(SpaceMap& space, const MemberSet& members, Ledger& ledger, const Checksums& checksums)
      : space_(space),
        members_(members),
        ledger_(ledger),
        checksums_(checksums),
        id_(ledger.label().map.id) {}

  // These two are for a start, and run on the home executor.

  // Takes the newest copy of each sector. Returns the slices of those that have no intact copy,
  // which stay used.
  Task<RangeSet> load();
  // Writes the map as it now is under a new id, and then names that in the label.
  Task<Errno> create(uint64_t id);

  // Resizes the map, and writes it at that offset, for a label that is about to name it. Nothing
  // else may be using the map.
  Task<Errno> write_successor(const Geometry& geometry, const MapLayout& layout, uint64_t offset);

  // From any executor. They fail only if the array has halted.

  // Makes every change so far durable.
  Task<Errno> save();
  // The same, and gives the whole map to any member that has joined.
  Task<Errno> save_all();

 private:
  struct Found;

  Task<> read(Range blocks, std::span<Found> found) const;
  Task<> read(Member& member, Range blocks, std::span<Found> found) const;
  void take(uint64_t index, const Found& found, RangeSet& lost);
  Task<> write(std::span<const SpaceMap::Block> run, const Roster& roster) const;

  SpaceMap& space_;
  const MemberSet& members_;
  Ledger& ledger_;
  const Checksums& checksums_;
  uint64_t id_;
  std::optional<uint64_t> moved_to_;  // Its offset, which the label may not have yet.
  uint64_t serial_ = 0;
  Semaphore saving_;
};

}  // namespace gfraid
