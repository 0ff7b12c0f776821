#include "array/stripe_cache.h"

#include <cstring>

namespace gfraid {

const Change* StripeCache::find(Geometry::Place place) const {
  const auto found = entries_.find(place.slice);
  if (found == entries_.end()) return nullptr;
  const Change& change = found->second.contents.update.changes[place.position];
  return change.buffer ? &change : nullptr;
}

Task<> StripeCache::insert(Geometry::Place place, Payload::Piece& piece) {
  Permit permit;
  if (find(place) == nullptr) permit = co_await space_.acquire();

  const auto [found, is_new] = entries_.try_emplace(place.slice);
  Entry& entry = found->second;
  if (is_new) {
    entry.contents.pending = pending_.add(place.slice);
    entry.contents.update.slice = place.slice;
    entry.contents.update.changes.resize(geometry_.data_members);
    entry.unscheduled = unscheduled_.insert(unscheduled_.end(), place.slice);
  }
  if (entry.unscheduled) unscheduled_.splice(unscheduled_.end(), unscheduled_, *entry.unscheduled);
  entry.last_period = period_;

  Change& change = entry.contents.update.changes[place.position];
  const Range width{0, geometry_.slice_width_bytes()};
  if (!change.buffer) {
    entry.contents.permits.push_back(std::move(permit));
    if (entry.unscheduled) ++unscheduled_buffers_;
  }
  if (!change.buffer || piece.length == width.size()) {
    std::swap(change.buffer, piece.buffer);
  } else {
    std::memcpy(change.buffer.data() + piece.buffer_offset, piece.bytes().data(), piece.length);
  }
  const bool was_whole = change.sectors.contains(width);
  change.sectors.insert({piece.buffer_offset, piece.buffer_offset + piece.length});
  if (!was_whole && change.sectors.contains(width)) ++entry.whole_positions;
  GFRAID_CHECK(std::cmp_less_equal(entry.whole_positions, entry.contents.permits.size()));
}

std::vector<uint64_t> StripeCache::schedule_if_whole(uint64_t slice) {
  const uint64_t first = round_down(slice, geometry_.slices_per_stripe());
  const Range stripe{first, first + geometry_.slices_per_stripe()};
  for (slice = stripe.end; slice-- > stripe.begin;) {
    const auto found = entries_.find(slice);
    if (found == entries_.end() || found->second.whole_positions < geometry_.data_members) {
      return {};
    }
  }
  std::vector<uint64_t> scheduled;
  for (slice = stripe.begin; slice < stripe.end; ++slice) {
    Entry& entry = entries_.at(slice);
    entry.contents.update.is_whole_stripe = true;
    if (entry.unscheduled) scheduled.push_back(schedule(slice));
  }
  return scheduled;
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

std::vector<uint64_t> StripeCache::schedule_idle() {
  std::vector<uint64_t> scheduled;
  while (!unscheduled_.empty() && entries_.at(unscheduled_.front()).last_period < period_) {
    scheduled.push_back(schedule(unscheduled_.front()));
  }
  ++period_;
  return scheduled;
}

uint64_t StripeCache::schedule(uint64_t slice) {
  Entry& entry = entries_.at(slice);
  if (entry.unscheduled) {
    unscheduled_.erase(*entry.unscheduled);
    entry.unscheduled.reset();
    GFRAID_CHECK(unscheduled_buffers_ >= entry.contents.permits.size());
    unscheduled_buffers_ -= entry.contents.permits.size();
  }
  return slice;
}

std::optional<StripeCache::Contents> StripeCache::take(uint64_t slice) {
  if (!entries_.contains(slice)) return std::nullopt;
  return std::move(entries_.extract(schedule(slice)).mapped().contents);
}

std::vector<uint64_t> StripeCache::slices() const {
  std::vector<uint64_t> slices;
  slices.reserve(entries_.size());
  for (const auto& entry : entries_) slices.push_back(entry.first);
  return slices;
}

}  // namespace gfraid
