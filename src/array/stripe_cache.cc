#include "array/stripe_cache.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace gfraid {

const Change* StripeCache::find(Geometry::Place place) const {
  const auto found = entries_.find(place.slice);
  if (found == entries_.end()) return nullptr;
  const Change& change = found->second.contents.update.changes[place.position];
  return change.buffer ? &change : nullptr;
}

SliceUpdate* StripeCache::find(uint64_t slice) {
  const auto found = entries_.find(slice);
  return found != entries_.end() ? &found->second.contents.update : nullptr;
}

size_t StripeCache::buffers_needed(std::span<const PlacedPiece> pieces) const {
  const auto found = entries_.find(pieces.front().place.slice);
  if (found == entries_.end()) return pieces.size();
  return std::ranges::count_if(pieces, [&](const PlacedPiece& placed) {
    return !found->second.contents.update.changes[placed.place.position].buffer;
  });
}

// Makes the slice the most recently written one.
StripeCache::Entry& StripeCache::touch(uint64_t slice, int data_members) {
  const auto [found, is_new] = entries_.try_emplace(slice);
  Entry& entry = found->second;
  if (is_new) {
    entry.contents.pending = pending_.add(slice);
    entry.contents.update.slice = slice;
    entry.contents.update.changes.resize(data_members);
    entry.unscheduled = unscheduled_.insert(unscheduled_.end(), slice);
  }
  if (entry.unscheduled) unscheduled_.splice(unscheduled_.end(), unscheduled_, *entry.unscheduled);
  entry.last_period = period_;
  return entry;
}

// Rule 30. A kill could tear the sectors that are being overwritten, so meanwhile the handover has
// them from the piece.
void StripeCache::merge(Payload::Piece& piece, Change& change) {
  const uint64_t volume_offset = piece.volume_offset - piece.buffer_offset;
  const Range bytes{piece.buffer_offset, piece.buffer_offset + piece.length};
  SectorSet written;
  written.insert(bytes);
  Handover::Entry meanwhile;
  if (!change.buffer || piece.length == geometry_.slice_width_bytes()) {
    std::swap(change.buffer, piece.buffer);
  } else {
    if (change.sectors.intersects(bytes)) {
      meanwhile.describe(shelf_, volume_offset, piece.buffer, written);
    }
    std::memcpy(change.buffer.data() + bytes.begin, piece.bytes().data(), piece.length);
  }
  change.sectors.insert(written);
  change.volatile_sectors.insert(written);
  change.entry.describe(shelf_, volume_offset, change.buffer, change.sectors);
}

void StripeCache::insert(std::span<const PlacedPiece> pieces, Permit permit) {
  const size_t added = buffers_needed(pieces);
  GFRAID_CHECK(permit.units() >= added);
  permit.shrink_to(added);
  Entry& entry = touch(pieces.front().place.slice, pieces.front().data_members);
  entry.contents.permit.absorb(std::move(permit));
  if (entry.unscheduled) unscheduled_buffers_ += added;

  const uint32_t width = geometry_.slice_width_bytes();
  for (const PlacedPiece& placed : pieces) {
    Change& change = entry.contents.update.changes[placed.place.position];
    const bool was_whole = change.sectors.bytes() == width;
    merge(*placed.piece, change);
    if (!was_whole && change.sectors.bytes() == width) ++entry.whole_positions;
  }
}

bool StripeCache::is_whole(uint64_t slice) const {
  const auto found = entries_.find(slice);
  return found != entries_.end() &&
         found->second.whole_positions == std::ssize(found->second.contents.update.changes);
}

Range StripeCache::schedule_if_whole(uint64_t slice) {
  const uint64_t first = round_down(slice, geometry_.slices_per_stripe());
  const Range stripe{first, first + geometry_.slices_per_stripe()};
  for (slice = stripe.end; slice-- > stripe.begin;) {
    if (!is_whole(slice)) return {};
  }
  bool is_new = false;
  for (slice = stripe.begin; slice < stripe.end; ++slice) {
    is_new |= !std::exchange(entries_.at(schedule(slice)).is_scheduled_as_whole, true);
  }
  return is_new ? stripe : Range{};
}

// Schedules many slices at once, so that they share their log commits.
std::vector<uint64_t> StripeCache::schedule_overflow() {
  std::vector<uint64_t> scheduled;
  if (unscheduled_buffers_ <= space_.capacity() / 2) return scheduled;
  while (unscheduled_buffers_ > space_.capacity() / 4) {
    scheduled.push_back(schedule(unscheduled_.front()));
  }
  return scheduled;
}

std::vector<uint64_t> StripeCache::schedule_idle(bool with_intents) {
  std::vector<uint64_t> scheduled;
  for (const uint64_t slice : unscheduled_) {
    const Entry& entry = entries_.at(slice);
    if (entry.last_period == period_) break;
    if (with_intents || entry.contents.update.volatile_bytes() > 0) scheduled.push_back(slice);
  }
  for (const uint64_t slice : scheduled) schedule(slice);
  ++period_;
  return scheduled;
}

uint64_t StripeCache::schedule(uint64_t slice) {
  Entry& entry = entries_.at(slice);
  if (entry.unscheduled) {
    unscheduled_.erase(*entry.unscheduled);
    entry.unscheduled.reset();
    GFRAID_CHECK(unscheduled_buffers_ >= entry.contents.permit.units());
    unscheduled_buffers_ -= entry.contents.permit.units();
  }
  return slice;
}

std::optional<StripeCache::Contents> StripeCache::take(uint64_t slice) {
  if (!entries_.contains(slice)) return std::nullopt;
  return std::move(entries_.extract(schedule(slice)).mapped().contents);
}

}  // namespace gfraid
