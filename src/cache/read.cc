#include "cache/read.h"

#include <cstring>

#include "stripe/slice_image.h"

namespace gfraid {
namespace {

Range range_in_buffer(const Payload::Piece& piece) {
  return {piece.buffer_offset, piece.buffer_offset + piece.length};
}

void copy_cached_sectors(const Change& change, Payload::Piece& piece) {
  for (const Range run : change.sectors.runs(range_in_buffer(piece), true)) {
    std::memcpy(piece.buffer.data() + run.begin, change.buffer.data() + run.begin, run.size());
  }
}

// Returns false unless the cache has the whole piece, or has none of it and its member can be read.
// It takes no lock: a write that starts after this does is concurrent, and may or may not be seen.
Task<bool> read_directly(Workbench& bench, const StripeCache& cache, const Roster& roster,
                         bool is_locked, PlacedPiece placed) {
  Payload::Piece& piece = *placed.piece;
  const Range bytes = range_in_buffer(piece);
  if (const Change* change = cache.find(placed.place);
      change != nullptr && change->sectors.intersects(bytes)) {
    copy_cached_sectors(*change, piece);
    co_return change->sectors.contains(bytes);
  }

  // While a slice is locked, its newest data may be neither in the cache nor on the members.
  if (is_locked) co_return false;
  co_return co_await read_from_member(bench.ledger, roster, placed);
}

Task<bool> read_all_directly(Workbench& bench, const StripeCache& cache, bool is_locked,
                             std::span<const PlacedPiece> pieces) {
  const std::shared_ptr<const Roster> roster = bench.ledger.roster();
  if (pieces.size() == 1) {
    co_return co_await read_directly(bench, cache, *roster, is_locked, pieces[0]);
  }
  for (const PlacedPiece& placed : pieces) {
    if (roster->source(placed.place.slice, placed.place.position) == nullptr) co_return false;
  }
  std::array<bool, kMaxDataChunks> done{};
  TaskGroup reads;
  for (size_t i = 0; i < pieces.size(); ++i) {
    reads.spawn(read_directly(bench, cache, *roster, is_locked, pieces[i]), done[i]);
  }
  co_await reads.join();
  co_return std::ranges::count(done, true) == std::ssize(pieces);
}

// The slice is locked, so its cached sectors can only grow.
Task<Errno> read_through_image(Workbench& bench, const StripeCache& cache,
                               std::span<const PlacedPiece> pieces) {
  RowsByPosition wanted{};
  Rows rows = 0;
  for (const PlacedPiece& placed : pieces) {
    const Change* change = cache.find(placed.place);
    const SectorSet cached = change != nullptr ? change->sectors : SectorSet();
    const uint64_t base = placed.piece->volume_offset - placed.piece->buffer_offset;
    for (const Range run : cached.runs(range_in_buffer(*placed.piece), false)) {
      if (bench.ledger.lost().intersects({base + run.begin, base + run.end})) co_return EIO;
      rows |= wanted[placed.place.position] |= rows_of(run);
    }
  }

  const std::shared_ptr<const Roster> roster = bench.ledger.roster();
  const Permit scratch = co_await bench.scratch.acquire(most_scratch_buffers(roster->geometry()));
  SliceImage image(bench, *roster, pieces.front().place.slice, Urgency::urgent, true);
  Rows unsure = 0;
  if (bench.verify) unsure = co_await image.check(rows);
  unsure |= co_await image.load(wanted);
  if (unsure != 0) co_return EIO;

  for (const PlacedPiece& placed : pieces) {
    std::swap(placed.piece->buffer, image.buffer(placed.place.position));
    if (const Change* change = cache.find(placed.place)) {
      copy_cached_sectors(*change, *placed.piece);
    }
  }
  co_return 0;
}

}  // namespace

Task<bool> read_from_member(const Ledger& ledger, const Roster& roster, PlacedPiece placed) {
  Payload::Piece& piece = *placed.piece;
  const Range in_volume{piece.volume_offset, piece.volume_offset + piece.length};
  Member* member = roster.source(placed.place.slice, placed.place.position);
  if (member == nullptr || ledger.lost().intersects(in_volume)) co_return false;
  const Range bytes = range_in_buffer(piece);
  const Range blocks{round_down(bytes.begin, kBlockBytes), round_up(bytes.end, kBlockBytes)};
  const uint64_t offset = placed.place.slice * roster.geometry().slice_width_bytes();
  const Errno error = co_await member->read(piece.buffer, offset, blocks);
  co_return error == 0 && !ledger.lost().intersects(in_volume);
}

Task<Errno> read_slice(Workbench& bench, const StripeCache& cache, SliceLocks& locks,
                       std::span<const PlacedPiece> pieces) {
  if (bench.ledger.has_halted()) co_return EIO;
  if (!bench.verify) {
    const bool is_locked = locks.is_locked(pieces.front().place.slice);
    const bool done = co_await read_all_directly(bench, cache, is_locked, pieces);
    if (done) co_return 0;
  }
  co_return co_await read_under_lock(bench, cache, locks, pieces);
}

Task<Errno> read_under_lock(Workbench& bench, const StripeCache& cache, SliceLocks& locks,
                            std::span<const PlacedPiece> pieces) {
  const SliceLocks::Lock lock = co_await locks.acquire(pieces.front().place.slice);
  // A write-back that failed has halted the array, and has left the members behind.
  if (bench.ledger.has_halted()) co_return EIO;
  co_return co_await read_through_image(bench, cache, pieces);
}

}  // namespace gfraid
