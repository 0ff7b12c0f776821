#include "metadata/doubts.h"

#include <algorithm>

#include "base/check.h"

namespace gfraid {
namespace {

// This many ranges fit into any label, however large the members.
constexpr size_t kFewRanges = 2048;

}  // namespace

Doubts::Doubts(const Label& label) : record_(label.doubts), any_(!record_.rows.empty()) {
  for (uint64_t region = 0; region < label.region_count(); ++region) {
    if (!label.regions.exposed[region]) continue;
    insert({Doubt::torn}, label.geometry.rows_of(label.slices_of_region(region)));
  }
}

bool Doubts::intersects(Range rows) const {
  if (!any_) return false;
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(record_.rows,
                             [rows](const auto& entry) { return entry.second.intersects(rows); });
}

bool Doubts::intersects(DoubtKey key, Range rows) const {
  if (!any_) return false;
  const std::lock_guard lock(mutex_);
  const RangeSet* set = record_.find(key);
  return set != nullptr && set->intersects(rows);
}

DoubtRecord Doubts::within(Range rows) const {
  if (!any_) return {};
  RangeSet wanted;
  wanted.insert(rows);
  const std::lock_guard lock(mutex_);
  DoubtRecord part{.is_merged = record_.is_merged};
  for (const auto& [key, set] : record_.rows) {
    if (set.intersects(rows)) part.rows[key] = wanted.intersection(set);
  }
  return part;
}

DoubtRecord Doubts::copy() const {
  const std::lock_guard lock(mutex_);
  return record_;
}

bool Doubts::is_crowded() const {
  const std::lock_guard lock(mutex_);
  size_t ranges = 0;
  for (const auto& entry : record_.rows) ranges += entry.second.range_count();
  return ranges > kFewRanges;
}

void Doubts::insert(DoubtKey key, Range rows) {
  GFRAID_CHECK(rows.begin < rows.end && (key.slot == 0 || key.doubt >= Doubt::no_witness));
  const std::lock_guard lock(mutex_);
  RangeSet& set = record_.rows[key];
  if (set.first_within(rows) == rows) return;
  set.insert(rows);
  note_change();
}

void Doubts::erase(DoubtKey key, Range rows) {
  const std::lock_guard lock(mutex_);
  const RangeSet* set = record_.find(key);
  if (set == nullptr || !set->intersects(rows)) return;
  record_.rows[key].erase(rows);
  note_change();
}

void Doubts::erase(Range rows) {
  if (rows.size() == 0 || !intersects(rows)) return;
  const std::lock_guard lock(mutex_);
  for (auto& entry : record_.rows) entry.second.erase(rows);
  note_change();
}

DoubtRecord Doubts::snapshot_for(const Label& label) {
  const std::lock_guard lock(mutex_);
  std::erase_if(record_.rows,
                [&](const auto& entry) { return entry.first.slot >= label.geometry.slots(); });
  record_.shrink_to(room_for_doubts(label));
  has_changed_ = false;
  return record_;
}

void Doubts::note_change() {
  std::erase_if(record_.rows, [](const auto& entry) { return entry.second.empty(); });
  any_ = !record_.rows.empty();
  record_.is_merged &= any_;
  has_changed_ = true;
}

}  // namespace gfraid
