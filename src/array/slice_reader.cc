#include "array/slice_reader.h"

#include <algorithm>
#include <cstring>

namespace gfraid {
namespace {

Range range_in_buffer(const Payload::Piece& piece) {
  return {piece.buffer_offset, piece.buffer_offset + piece.length};
}

void copy_sectors(const Change& change, Payload::Piece& piece) {
  for (const Range run : change.sectors.runs(range_in_buffer(piece), true)) {
    std::memcpy(piece.buffer.data() + run.begin, change.buffer.data() + run.begin, run.size());
  }
}

// The member to read `place` from, or null if there is none or a detour would avoid it. A sick
// member is still returned if the array cannot do without it.
Member* prompt_source(const Roster& roster, Geometry::Place place) {
  Member* member = roster.source(place.slice, place.position);
  if (member == nullptr || member->health().readiness() == Readiness::ready) return member;
  return plan_detour(roster, place.slice).avoided[place.position] ? nullptr : member;
}

bool fit(std::span<const Sum> sums, const std::byte* blocks) {
  for (const Sum sum : sums) {
    if (sum != kUnknownSum && sum != sum_of({blocks, kBlockBytes})) return false;
    blocks += kBlockBytes;
  }
  return true;
}

}  // namespace

Task<Errno> SliceReader::read(std::span<const PlacedPiece> pieces) {
  if (context_.members.has_halted()) co_return EIO;
  if (!context_.verify) {
    const bool done = co_await read_all_directly(pieces);
    if (done) co_return 0;
  }
  co_return co_await read_whole_rows(pieces);
}

// Retries while members fail every read. They may recover at any moment, so they get as long as a
// hung member would.
Task<Errno> SliceReader::read_whole_rows(std::span<const PlacedPiece> pieces) {
  const bool done = co_await read_beside_repair(pieces);
  if (done) co_return 0;
  const Timing& timing = context_.timing;
  for (ReadRetries retries(timing);
       retries.waited() < timing.io_deadline + timing.short_glitch();) {
    {
      const SliceLocks::Lock lock = co_await locks_.acquire(pieces.front().place.slice);
      // A failed write-back has halted the array, and has left stale data on the members.
      if (context_.members.has_halted()) co_return EIO;
      Errno error = co_await read_through_image(pieces, {}, retries.has_just_begun());
      if (error == EIO && context_.overrules_sums) {
        const SliceImage::Options as_they_lie{.ignores_sums = true};
        error = co_await read_through_image(pieces, as_they_lie, false);
      }
      if (error != EAGAIN) co_return error;
    }
    co_await sleep_for(retries.next_pause());
  }
  co_return EIO;
}

Task<bool> SliceReader::read_from_member(const Roster& roster, PlacedPiece placed) const {
  Payload::Piece& piece = *placed.piece;
  const Range in_volume{piece.volume_offset, piece.volume_offset + piece.length};
  if (context_.lost.intersects(in_volume)) co_return false;
  const uint32_t times_freed = context_.space.times_freed(placed.place.slice);
  if (!context_.space.holds_data(placed.place.slice)) {
    std::ranges::fill(piece.bytes(), std::byte{0});
    co_return true;
  }
  Member* member = prompt_source(roster, placed.place);
  if (member == nullptr) co_return false;
  const Range bytes = range_in_buffer(piece);
  const Range blocks{round_down(bytes.begin, kBlockBytes), round_up(bytes.end, kBlockBytes)};
  const uint64_t offset = placed.place.slice * roster.geometry().slice_width_bytes();
  const Range rows{(offset + blocks.begin) / kBlockBytes, (offset + blocks.end) / kBlockBytes};
  if (context_.doubts.intersects({Doubt::no_witness, member->slot()}, rows) ||
      context_.doubts.intersects({Doubt::mismatch}, rows)) {
    co_return false;
  }
  const bool can_detour = std::ssize(roster.members()) > roster.geometry().data_members + 1;
  const Patience patience = can_detour ? Patience::brief : Patience::until_silent;

  // A write may change the sums meanwhile. The caller then tries again under the slice's lock.
  std::array<Sum, kMaxRows> storage{};
  const std::span<Sum> sums = std::span(storage).first(blocks.size() / kBlockBytes);
  const uint64_t first = piece.volume_offset - piece.buffer_offset + blocks.begin;
  SumTable* table = context_.checksums.table_for(placed.place.slice);
  TaskGroup fetch;
  if (table != nullptr && !table->try_get(first, sums)) {
    fetch.spawn(table->get(first, sums, Priority::urgent));
  }
  const Errno error =
      co_await member->read(piece.buffer, offset, blocks, Priority::urgent, patience);
  if (fetch.running() > 0) co_await fetch.join();
  co_return error == 0 && fit(sums, piece.buffer.data() + blocks.begin) &&
      !context_.lost.intersects(in_volume) &&
      context_.space.times_freed(placed.place.slice) == times_freed;
}

SectorSet SliceReader::unwritten_sectors(Geometry::Place place) const {
  SectorSet sectors;
  if (const Change* cached = cache_.find(place)) sectors = cached->sectors;
  if (const WriteBack* write_back = write_backs_.find(place.slice)) {
    sectors.insert(write_back->update->changes[place.position].sectors);
  }
  return sectors;
}

// Copies the write-back's sectors first, so that the newer cached ones overwrite them.
void SliceReader::copy_unwritten_sectors(PlacedPiece placed) const {
  if (const WriteBack* write_back = write_backs_.find(placed.place.slice)) {
    copy_sectors(write_back->update->changes[placed.place.position], *placed.piece);
  }
  if (const Change* cached = cache_.find(placed.place)) copy_sectors(*cached, *placed.piece);
}

bool SliceReader::has_decoded(const Roster& roster, std::span<const PlacedPiece> pieces) const {
  const DecodedSlices::Slice* kept = decoded_.find(pieces.front().place.slice, roster);
  return kept != nullptr && std::ranges::all_of(pieces, [kept](const PlacedPiece& placed) {
           return static_cast<bool>(kept->data[placed.place.position]);
         });
}

bool SliceReader::take_decoded(const Roster& roster, PlacedPiece placed) {
  if (!has_decoded(roster, {&placed, 1})) return false;
  placed.piece->buffer =
      std::move(decoded_.find(placed.place.slice, roster)->data[placed.place.position]);
  copy_unwritten_sectors(placed);
  return true;
}

// To decode one whole chunk takes k others, so the rest of the slice then costs no more reads. That
// is done only where nothing is in doubt.
bool SliceReader::should_decode_all(const Roster& roster, uint64_t slice,
                                    const RowsByPosition& wanted) const {
  const Geometry& geometry = roster.geometry_of(slice);
  if (!decoded_.has_room_for(roster.geometry()) || context_.verify || context_.doubts.any() ||
      context_.lost.any() || context_.regions.needs_resync(slice)) {
    return false;
  }
  for (int position = 0; position < geometry.data_members; ++position) {
    const bool is_whole = wanted[position] == rows_of({0, geometry.slice_width_bytes()});
    if (is_whole && roster.targets(slice, position).empty()) return true;
  }
  return false;
}

void SliceReader::keep_decoded(const std::shared_ptr<const Roster>& roster, SliceImage& image,
                               std::span<const PlacedPiece> pieces) {
  const uint64_t slice = pieces.front().place.slice;
  const Geometry& geometry = roster->geometry_of(slice);
  if (std::ssize(pieces) == geometry.data_members || context_.doubts.any()) return;
  std::vector<Buffer> data(geometry.data_members);
  for (int position = 0; position < geometry.data_members; ++position) {
    data[position] = std::move(image.buffer(position));
  }
  for (const PlacedPiece& placed : pieces) data[placed.place.position] = {};
  decoded_.keep({slice, roster, std::move(data), locks_.keep_from_lending(slice)},
                roster->geometry());
}

// Takes no lock: a write that starts after this read is concurrent, and may or may not be seen.
Task<bool> SliceReader::read_directly(const Roster& roster, PlacedPiece placed) {
  if (take_decoded(roster, placed)) co_return true;
  const Range bytes = range_in_buffer(*placed.piece);
  const SectorSet unwritten = unwritten_sectors(placed.place);
  if (!unwritten.intersects(bytes)) co_return co_await read_from_member(roster, placed);

  if (!unwritten.contains(bytes)) {
    // Part of the piece must come from the member. That is safe only if one write-back lasts for
    // the whole read, since the unwritten sectors then stay in memory.
    const WriteBack* write_back = write_backs_.find(placed.place.slice);
    if (write_back == nullptr) co_return false;
    const uint64_t serial = write_back->serial;
    const bool has_the_rest = co_await read_from_member(roster, placed);
    write_back = write_backs_.find(placed.place.slice);
    if (!has_the_rest || write_back == nullptr || write_back->serial != serial) co_return false;
  }
  copy_unwritten_sectors(placed);
  co_return true;
}

Task<bool> SliceReader::read_all_directly(std::span<const PlacedPiece> pieces) {
  const std::shared_ptr<const Roster> roster = context_.members.roster();
  if (pieces.size() == 1) co_return co_await read_directly(*roster, pieces[0]);
  for (const PlacedPiece& placed : pieces) {
    if (prompt_source(*roster, placed.place) == nullptr && !has_decoded(*roster, {&placed, 1}) &&
        !unwritten_sectors(placed.place).contains(range_in_buffer(*placed.piece))) {
      co_return false;
    }
  }
  std::array<bool, kMaxDataChunks> done{};
  GFRAID_CHECK(pieces.size() <= done.size());
  TaskGroup reads;
  for (size_t i = 0; i < pieces.size(); ++i) {
    reads.spawn(read_directly(*roster, pieces[i]), done[i]);
  }
  co_await reads.join();
  co_return std::ranges::count(done, true) == std::ssize(pieces);
}

// Shares the lock of a repair, which may be waiting for a sick member. A repair changes what a row
// decodes to only where parity is not in sync, where the row is in doubt, or after it has recorded
// a loss. In those cases this returns false.
Task<bool> SliceReader::read_beside_repair(std::span<const PlacedPiece> pieces) {
  const uint64_t slice = pieces.front().place.slice;
  const std::optional<SliceLocks::Lock> lock = locks_.try_share(slice);
  if (!lock || context_.verify || context_.members.has_halted() ||
      context_.regions.needs_resync(slice)) {
    co_return false;
  }
  const Geometry geometry = context_.members.roster()->geometry_of(slice);
  const Range rows = geometry.rows_of({slice, slice + 1});
  if (context_.doubts.intersects(rows)) co_return false;
  const SliceImage::Options shared{.heals = false, .is_shared = true};
  const Errno error = co_await read_through_image(pieces, shared, false);
  for (int position = 0; position < geometry.data_members; ++position) {
    const uint64_t offset = geometry.volume_offset(slice, position);
    if (context_.lost.intersects({offset, offset + geometry.slice_width_bytes()})) co_return false;
  }
  co_return error == 0 && !context_.doubts.intersects(rows);
}

// The slice is locked, so its set of cached sectors can only grow. Returns EAGAIN for an error that
// may be transient.
Task<Errno> SliceReader::read_through_image(std::span<const PlacedPiece> pieces,
                                            SliceImage::Options options, bool doubts_bad_sectors) {
  RowsByPosition wanted{};
  Rows rows = 0;
  for (const PlacedPiece& placed : pieces) {
    const SectorSet cached = unwritten_sectors(placed.place);
    const uint64_t base = placed.piece->volume_offset - placed.piece->buffer_offset;
    for (const Range run : cached.runs(range_in_buffer(*placed.piece), false)) {
      if (context_.lost.intersects({base + run.begin, base + run.end})) co_return EIO;
      rows |= wanted[placed.place.position] |= rows_of(run);
    }
  }

  const uint64_t slice = pieces.front().place.slice;
  if (!context_.space.holds_data(slice)) {
    for (const PlacedPiece& placed : pieces) {
      std::ranges::fill(placed.piece->bytes(), std::byte{0});
      copy_unwritten_sectors(placed);
    }
    co_return 0;
  }

  const std::shared_ptr<const Roster> roster = context_.members.roster();
  if (has_decoded(*roster, pieces)) {
    for (const PlacedPiece& placed : pieces) take_decoded(*roster, placed);
    co_return 0;
  }
  const Permit scratch = co_await acquire_either(context_.scratch, context_.read_reserve,
                                                 most_scratch_buffers(roster->geometry()));
  SliceImage image(context_, *roster, slice, options);
  if (!context_.verify) rows &= image.doubts().of(Doubt::mismatch);
  if (rows != 0) co_await image.check(rows);
  if (context_.verify && image.is_inconclusive()) co_return EAGAIN;
  bool has_all = options.heals && should_decode_all(*roster, slice, wanted);
  if (has_all) {
    RowsByPosition all{};
    std::fill_n(all.begin(), roster->geometry_of(slice).data_members,
                rows_of({0, roster->geometry().slice_width_bytes()}));
    const Rows missing = co_await image.load(all);
    has_all = missing == 0;
  }
  Rows unsure = co_await image.load(wanted);
  if (context_.verify) unsure |= image.undecided() & ~image.doubts().only_torn();
  const bool may_pass =
      image.outage_may_pass() || (doubts_bad_sectors && image.has_met_bad_sectors());
  if (unsure != 0) co_return may_pass ? EAGAIN : EIO;

  for (const PlacedPiece& placed : pieces) {
    std::swap(placed.piece->buffer, image.buffer(placed.place.position));
    copy_unwritten_sectors(placed);
  }
  if (has_all) keep_decoded(roster, image, pieces);
  co_return 0;
}

}  // namespace gfraid
