// The part of ArrayVolume that deals in space: discards, zeros, and where the data is.

#include <algorithm>
#include <cstring>

#include "array/array_volume.h"
#include "stripe/loss.h"

namespace gfraid {
namespace {

// Bytes of each member in one step. Writes to that range, and checkpoints, wait for the step.
constexpr uint64_t kDeallocationStepBytes = 8 * kGiB;
constexpr uint64_t kZeroPayloadBytes = kMiB;

Extent::Kind kind_of_extent(Space state) {
  if (state == Space::used) return Extent::Kind::data;
  return state == Space::zeroed ? Extent::Kind::zeros : Extent::Kind::hole;
}

}  // namespace

// Whole stripes of zeros need no encoding, since their parity is zeros too.
Task<Errno> ArrayVolume::write_zeroes(uint64_t offset, uint64_t length, bool fua,
                                      bool may_deallocate) {
  const Range bytes{offset, offset + length};
  RangeSet rest;
  rest.insert(bytes);
  Errno error = 0;
  if (may_deallocate && members_.roster()->zeroes_cheaply()) {
    error = co_await deallocate(bytes, Deallocation::zero_everything, rest);
  }
  for (const Range part : rest.ranges()) {
    Task<Errno> writing = may_deallocate ? write_missing_zeros(part) : write_zero_payloads(part);
    if (error == 0) error = co_await writing;
  }
  if (error == 0 && fua) error = co_await flush();
  co_return error;
}

Task<Errno> ArrayVolume::discard(uint64_t offset, uint64_t length, bool fua) {
  const Range bytes{offset, offset + length};
  const bool is_cheap = members_.roster()->zeroes_cheaply();
  RangeSet rest;
  const Errno error =
      co_await deallocate(bytes, is_cheap ? Deallocation::zero_data : Deallocation::free, rest);
  if (error != 0 || !fua) co_return error;
  const Gate::Ticket ticket = co_await gate_.enter(Gate::kNoBytes);
  co_return co_await make_durable();
}

// Deals with the whole stripes of `bytes`, and takes those out of `rest`.
Task<Errno> ArrayVolume::deallocate(Range bytes, Deallocation how, RangeSet& rest) {
  const Gate::Ticket ticket = co_await gate_.enter(bytes);
  const Placement placement = members_.roster()->placement();
  Errno error = 0;
  for (const Placement::Part& part : placement.parts()) {
    const uint32_t stripe_bytes = part.geometry.stripe_bytes();
    const Range stripes{round_up(std::max(bytes.begin, part.bytes.begin), stripe_bytes),
                        round_down(std::min(bytes.end, part.bytes.end), stripe_bytes)};
    if (stripes.begin >= stripes.end || error != 0) continue;
    rest.erase(stripes);
    error = co_await deallocate_stripes(part.geometry.slices_around(stripes), how);
  }
  co_return error;
}

// Each step is whole units, or lies within one.
Task<Errno> ArrayVolume::deallocate_stripes(Range slices, Deallocation how) {
  Range rest = slices;
  if (how == Deallocation::free) rest = space_.units_within(rest);
  const uint64_t most =
      round_up(kDeallocationStepBytes / pool_.buffer_bytes(), space_.slices_per_unit());

  Errno error = 0;
  while (rest.size() > 0 && error == 0) {
    Range step = space_.units_within({rest.begin, std::min(rest.begin + most, rest.end)});
    if (step.begin != rest.begin) {
      step = {rest.begin, std::min(round_up(rest.begin + 1, space_.slices_per_unit()), rest.end)};
    }
    error = co_await deallocate_step(step, how);
    rest.begin = step.end;
  }
  co_return error;
}

Task<Errno> ArrayVolume::deallocate_step(Range slices, Deallocation how) {
  const Permit turn = co_await deallocating_.acquire();
  co_await on_every_shard(&Shard::hold, slices);
  const auto leaving =
      how == Deallocation::free ? Allocator::Leaving::anything : Allocator::Leaving::zeros;
  Task<Errno> change = space_.units_around(slices) == slices ? allocator_.free(slices, leaving)
                                                             : zero_held_slices(slices, how);
  Errno error = co_await change;
  history_.note_logged(slices, journal_.ticket());
  const Geometry geometry = members_.roster()->geometry_of(slices.begin);
  const std::vector<Range> bytes(1, geometry.bytes_around(slices));
  if (error == 0) error = co_await forget_loss(lost_, ledger_, flusher_, bytes);
  if (error == 0) error = co_await forget_doubts(geometry.rows_of(slices));
  co_await on_every_shard(&Shard::release);
  co_return error;
}

// For part of a unit.
Task<Errno> ArrayVolume::zero_held_slices(Range slices, Deallocation how) {
  const bool is_filled = !space_.filled_within(slices).empty();
  const Space state = space_.state_of(slices.begin);
  const bool is_blank = state != Space::used && !is_filled;
  if (is_blank && (state == Space::zeroed || how == Deallocation::zero_data)) co_return 0;

  DirtyMap::RegionPin pin(regions_, slices);
  Errno error = co_await mark_durably(pin, false, ledger_);
  if (error == 0) error = co_await allocator_.claim(slices);
  if (error != 0) co_return error;
  const std::shared_ptr<const Roster> roster = members_.roster();
  std::vector<MemberWrite> writes;
  for (const auto& member : roster->members()) {
    writes.push_back({.member = member.get(), .range = roster->geometry().member_bytes_of(slices)});
  }
  const std::function<void()> put_sums = [this, &slices] {
    if (SumTable* table = checksums_.table()) table->put_all(slices, sum_of_zeros());
  };
  co_await checksums_.make_room();
  const LoggedUpdate zeroing{.writes = writes, .take_effect = &put_sums};
  co_return co_await journal_.apply(zeroing);
}

Task<Errno> ArrayVolume::forget_doubts(Range rows) {
  if (!doubts_.intersects(rows)) co_return 0;
  const Errno error = co_await flusher_.flush();
  if (error != 0) co_return error;
  doubts_.erase(rows);
  co_return co_await ledger_.commit();
}

// Skips the space in which the members hold zeros already.
Task<Errno> ArrayVolume::write_missing_zeros(Range bytes) {
  Errno error = 0;
  while (bytes.size() > 0 && error == 0) {
    const std::vector<Extent> first = co_await extents(bytes.begin, bytes.size(), 1);
    const Range part{bytes.begin, bytes.begin + first.front().length};
    if (first.front().kind != Extent::Kind::zeros) error = co_await write_zero_payloads(part);
    bytes.begin = part.end;
  }
  co_return error == 0 && members_.has_halted() ? EIO : error;
}

Task<Errno> ArrayVolume::write_zero_payloads(Range bytes) {
  const uint64_t step = std::min<uint64_t>(kZeroPayloadBytes, info().max_payload_bytes);
  Errno error = 0;
  for (uint64_t at = bytes.begin; at < bytes.end && error == 0; at += step) {
    Payload payload = co_await allocate(at, static_cast<uint32_t>(std::min(step, bytes.end - at)));
    for (const Payload::Piece& piece : payload.pieces()) {
      std::memset(piece.bytes().data(), 0, piece.length);
    }
    error = co_await write(std::move(payload), false);
  }
  co_return error;
}

// A write is cached, then perhaps filled, and then used. It is looked for in that order, so that
// one which moves on meanwhile is still found. Lost bytes count as data, so that readers see their
// errors. After a halt, all does: a write-back may have failed.
Task<RangeSet> ArrayVolume::list_data_outside_used_space(Range bytes, Geometry geometry) {
  const Range slices = geometry.slices_around(bytes);
  RangeSet data = lost_.snapshot();
  for (const auto& shard : shards_) {
    if (!shard->has_pending_writes()) continue;
    const std::vector<uint64_t> pending =
        co_await on(shard->executor(), shard->list_pending(slices));
    for (const uint64_t slice : pending) data.insert(geometry.bytes_around({slice, slice + 1}));
  }
  for (const Range filled : space_.filled_within(slices).ranges()) {
    data.insert(geometry.bytes_around(filled));
  }
  const auto end = replayed_.lower_bound(bytes.end);
  for (auto sector = replayed_.lower_bound(bytes.begin); sector != end; ++sector) {
    const uint64_t first = round_down(sector->first, info().sector_bytes);
    data.insert({first, first + info().sector_bytes});
  }
  if (members_.has_halted()) data.insert(bytes);
  co_return data;
}

// A stripe that the frontier of a reshape cuts through counts as data.
Task<std::vector<Extent>> ArrayVolume::extents(uint64_t offset, uint64_t length, size_t most) {
  const Range bytes{offset, offset + length};
  const Gate::Ticket ticket = co_await gate_.enter(bytes);
  const Placement placement = members_.roster()->placement();
  for (const Placement::Part& part : placement.parts()) {
    if (offset < part.bytes.begin) {
      co_return std::vector<Extent>(1, {std::min(length, part.bytes.begin - offset)});
    }
    if (offset >= part.bytes.end) continue;
    const Range alike{offset, std::min(bytes.end, part.bytes.end)};
    co_return co_await list_extents(alike, part.geometry, most);
  }
  co_return std::vector<Extent>(1, {length});
}

Task<std::vector<Extent>> ArrayVolume::list_extents(Range bytes, Geometry geometry, size_t most) {
  Range rest = bytes;
  if (space_.is_all(Space::used, geometry.slices_around(rest)))
    co_return std::vector<Extent>(1, {bytes.size()});
  const RangeSet data = co_await list_data_outside_used_space(rest, geometry);

  std::vector<Extent> found;
  while (rest.size() > 0) {
    const std::optional<Range> next_data = data.first_within(rest);
    Extent extent{next_data ? next_data->size() : 0};
    if (!next_data || next_data->begin > rest.begin) {
      const Range before{rest.begin, next_data ? next_data->begin : rest.end};
      const SpaceMap::Run run = space_.first_run(geometry.slices_around(before));
      extent = {std::min(geometry.bytes_around(run.slices).end, before.end) - rest.begin,
                kind_of_extent(run.state)};
    }
    if (found.empty() || found.back().kind != extent.kind) {
      if (found.size() == most) break;
      found.push_back({0, extent.kind});
    }
    found.back().length += extent.length;
    rest.begin += extent.length;
  }
  co_return found;
}

}  // namespace gfraid
