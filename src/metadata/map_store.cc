#include "metadata/map_store.h"

#include <algorithm>

#include "base/signal.h"

namespace gfraid {
namespace {

constexpr uint64_t kBlocksPerRead = 64;

}  // namespace

// What the members hold of one sector.
struct MapStore::Found {
  MapSector newest;  // Its serial is zero if none is intact.
  int64_t copies = 0;
};

Task<RangeSet> MapStore::load() {
  GFRAID_CHECK_ON(ledger_.home());
  RangeSet lost;
  const uint64_t end = id_ == 0 ? 0 : space_.layout().bytes / kBlockBytes;
  for (uint64_t first = 0; first < end; first += kBlocksPerRead) {
    const Range blocks{first, std::min(first + kBlocksPerRead, end)};
    std::vector<Found> found(blocks.size() * kSectorsPerMapBlock);
    co_await read(blocks, found);
    for (uint64_t i = 0; i < found.size(); ++i) {
      take(first * kSectorsPerMapBlock + i, found[i], lost);
    }
  }
  space_.finish_loading();
  co_return lost;
}

// One bad sector fails all of a long read. So a block that no member gave is asked for by itself.
Task<> MapStore::read(Range blocks, std::span<Found> found) const {
  const std::shared_ptr<const Roster> roster = members_.roster();
  TaskGroup reads;
  for (const auto& member : roster->members()) {
    if (member->is_active()) reads.spawn(read(*member, blocks, found));
  }
  co_await reads.join();

  for (uint64_t i = 0; i < blocks.size() && blocks.size() > 1; ++i) {
    const std::span<Found> part = found.subspan(i * kSectorsPerMapBlock, kSectorsPerMapBlock);
    const Range block{blocks.begin + i, blocks.begin + i + 1};
    if (std::ranges::count(part, 0, &Found::copies) > 0) co_await read(block, part);
  }
}

Task<> MapStore::read(Member& member, Range blocks, std::span<Found> found) const {
  const Blocks bytes(blocks.size() * kBlockBytes);
  const uint64_t offset = ledger_.label().map_offset() + blocks.begin * kBlockBytes;
  const Errno error = co_await member.read_log(bytes, offset);
  for (uint64_t i = 0; i < found.size() && error == 0; ++i) {
    const std::optional<MapSector> sector = decode_map_sector(
        bytes.bytes().subspan(i * kSectorBytes), id_, blocks.begin * kSectorsPerMapBlock + i);
    if (sector && sector->serial > found[i].newest.serial) found[i] = {*sector};
    if (sector == found[i].newest) ++found[i].copies;
  }
}

void MapStore::take(uint64_t index, const Found& found, RangeSet& lost) {
  const Range slices = space_.slices_of_sector(index);
  if (slices.size() == 0) return;
  if (found.copies == 0) lost.insert(slices);
  serial_ = std::max(serial_, found.newest.serial);
  space_.load(index, found.newest);
  if (found.newest.is_hot || found.copies != ledger_.label().active_slots()) {
    space_.mark_unsaved(slices);
  }
  if (!found.newest.is_hot) return;
  for (const SpaceMap::Run& run : space_.runs(slices)) {
    if (run.state != Space::used) space_.set(run.slices, Space::unsynced);
  }
}

Task<Errno> MapStore::create(uint64_t id) {
  GFRAID_CHECK(id != 0 && ledger_.label().map.id == 0);
  id_ = id;
  const Errno error = co_await save_all();
  if (error != 0) co_return error;
  const LabelEdit edit = edit::SetMapId{id};
  co_return co_await ledger_.commit(edit);
}

Task<Errno> MapStore::write_successor(const Geometry& geometry, const MapLayout& layout,
                                      uint64_t offset) {
  {
    const Permit turn = co_await saving_.acquire();
    space_.resize(geometry, layout);
    id_ = layout.id;
    moved_to_ = offset;
  }
  co_return co_await save_all();
}

Task<Errno> MapStore::save_all() {
  space_.mark_unsaved({0, space_.slices()});
  return save();
}

Task<Errno> MapStore::save() {
  GFRAID_CHECK(!ledger_.is_read_only());
  const Permit turn = co_await saving_.acquire();
  if (id_ == 0) co_return 0;
  std::vector<SpaceMap::Block> blocks = space_.begin_save();
  if (blocks.empty()) co_return co_await ledger_.commit_failures();

  // Rule 27: a start takes the sums of a unit that the map calls used to have been saved.
  Errno error = 0;
  if (std::ranges::any_of(blocks, &SpaceMap::Block::has_claims)) error = co_await checksums_.save();
  if (error != 0) co_return error;

  // Rule 25: a member that is away lacks the zeros behind these states, and must be known to.
  const std::shared_ptr<const Roster> roster = members_.roster();
  Task<Errno> marking = roster->is_whole() ? ledger_.commit_failures() : ledger_.commit();
  error = co_await marking;
  if (error != 0) co_return error;

  ++serial_;
  TaskGroup writes;
  for (size_t first = 0, i = 0; i < blocks.size(); ++i) {
    if (i + 1 < blocks.size() && blocks[i + 1].index == blocks[i].index + 1) continue;
    writes.spawn(write(std::span(blocks).subspan(first, i + 1 - first), *roster));
    first = i + 1;
  }
  co_await writes.join();
  error = co_await ledger_.commit_failures();
  if (error == 0) space_.finish_save(blocks);
  co_return error;
}

Task<> MapStore::write(std::span<const SpaceMap::Block> run, const Roster& roster) const {
  const Blocks bytes(run.size() * kBlockBytes);
  for (uint64_t i = 0; i < run.size() * kSectorsPerMapBlock; ++i) {
    MapSector sector = run[i / kSectorsPerMapBlock].sectors[i % kSectorsPerMapBlock];
    sector.serial = serial_;
    encode_map_sector(sector, id_, run.front().index * kSectorsPerMapBlock + i,
                      bytes.bytes().subspan(i * kSectorBytes));
  }
  const uint64_t offset =
      moved_to_.value_or(ledger_.committed()->map_offset()) + run.front().index * kBlockBytes;
  TaskGroup writes;
  for (const auto& member : roster.members()) {
    writes.spawn(member->write_metadata(DiskIo(DiskIo::Operation::durable_write, offset, bytes)));
  }
  co_await writes.join();
}

}  // namespace gfraid
