#include "metadata/dirty_map.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/check.h"

namespace gfraid {
namespace {

// A stream that skips the log marks so many more regions, since each mark costs it a label round.
constexpr uint64_t kRegionsAhead = 3;

}  // namespace

DirtyMap::RegionPin::RegionPin(DirtyMap& map, Range slices)
    : map_(map), pins_(map.pins_.own()), regions_(map.regions_of(slices)) {
  const std::lock_guard lock(pins_.mutex);
  sweep_ = map.sweep_;
  ++pins_.counts[sweep_];
}

DirtyMap::RegionPin::~RegionPin() {
  const std::lock_guard lock(pins_.mutex);
  if (--pins_.counts.at(sweep_) == 0) pins_.counts.erase(sweep_);
}

bool DirtyMap::RegionPin::mark(bool unlogged) {
  if (map_.is_marked(regions_, sweep_, unlogged)) return true;
  map_.mark(regions_, unlogged);
  return map_.is_marked(regions_, sweep_, unlogged);
}

bool DirtyMap::Flag::clear() {
  durable = false;
  return std::exchange(wanted, false);
}

DirtyMap::DirtyMap(const Label& label, bool in_use)
    : in_use_{in_use}, knows_all_writes_(!label.is_in_use || label.has_every_written_bit) {
  resize(label);
}

void DirtyMap::resize(const Label& label) {
  slices_ = label.geometry.slices();
  slices_per_region_ = label.slices_per_region();
  regions_ = std::vector<Region>(label.region_count());
  for (size_t i = 0; i < regions_.size(); ++i) {
    const bool unsynced = label.regions.unsynced[i] || label.regions.exposed[i];
    regions_[i].written = label.regions.written[i] || unsynced;
    regions_[i].missed_by = regions_[i].written ? 0 : kNoJoin;
    regions_[i].needs_resync = unsynced;
    in_use_.wanted |= unsynced;
  }
}

Range DirtyMap::regions_of(Range slices) const {
  GFRAID_CHECK(slices.begin < slices.end && slices.end <= slices_);
  return {slices.begin / slices_per_region_, divide_up(slices.end, slices_per_region_)};
}

// No sweep clears a region, or `in_use_`, while a pin of its `last_sweep` or earlier lives. So that
// is read first, and the flags stay as they are then found.
bool DirtyMap::is_marked(Range regions, uint64_t sweep, bool unlogged) const {
  for (uint64_t i = regions.begin; i < regions.end; ++i) {
    const Region& region = regions_[i];
    if (region.last_sweep < sweep || (unlogged && !region.exposed.durable)) return false;
    if (insists_ && !region.is_durably_written) return false;
  }
  return in_use_.durable;
}

void DirtyMap::mark(Range regions, bool unlogged) {
  const std::lock_guard lock(mutex_);
  if (unlogged && regions.begin > 0 && regions_[regions.begin - 1].exposed.wanted &&
      !regions_[regions.begin].exposed.wanted) {
    regions.end = std::min(regions.end + kRegionsAhead, regions_.size());
  }
  in_use_.wanted = true;
  has_new_marks_ |= !in_use_.durable || unlogged;
  for (uint64_t i = regions.begin; i < regions.end; ++i) {
    has_new_marks_ |= insists_ && !regions_[i].is_durably_written;
    regions_[i].written = true;
    regions_[i].exposed.wanted |= unlogged;
    regions_[i].last_sweep = sweep_.load();
  }
}

// The member comes last, since is_missed() takes no lock.
uint32_t DirtyMap::join_of(const Uuid& member) const {
  const std::lock_guard lock(mutex_);
  const auto found = join_by_member_.find(member);
  return found != join_by_member_.end() ? found->second : kAnyJoin;
}

void DirtyMap::note_join(const Uuid& member, const std::function<void()>& publish) {
  const std::lock_guard lock(mutex_);
  join_by_member_[member] = ++joins_;
  for (Region& region : regions_) {
    region.missed_by = region.written ? std::min(region.missed_by.load(), joins_) : kNoJoin;
  }
  publish();
}

void DirtyMap::note_logged(Range slices) {
  const std::lock_guard lock(mutex_);
  const Range regions = regions_of(slices);
  for (uint64_t i = regions.begin; i < regions.end; ++i) {
    regions_[i].written = true;
    regions_[i].missed_by = 0;
  }
}

bool DirtyMap::needs_resync(Range slices) const {
  const Range regions = regions_of(slices);
  return std::ranges::any_of(std::span(regions_).subspan(regions.begin, regions.size()),
                             &Region::needs_resync);
}

void DirtyMap::resync(Range slices) {
  note_logged(slices);
  const std::lock_guard lock(mutex_);
  in_use_.wanted = true;
  const Range regions = regions_of(slices);
  for (uint64_t i = regions.begin; i < regions.end; ++i) regions_[i].needs_resync = true;
}

uint64_t DirtyMap::regions_to_resync() const {
  return std::ranges::count_if(regions_, &Region::needs_resync);
}

std::vector<Range> DirtyMap::list_regions_to_resync() const {
  std::vector<Range> slices;
  for (uint64_t i = 0; i < regions_.size(); ++i) {
    if (!regions_[i].needs_resync) continue;
    slices.push_back({i * slices_per_region_, std::min((i + 1) * slices_per_region_, slices_)});
  }
  return slices;
}

std::vector<Range> DirtyMap::resync_written_regions() {
  const std::lock_guard lock(mutex_);
  in_use_.wanted = true;
  std::vector<Range> slices;
  for (uint64_t i = 0; i < regions_.size(); ++i) {
    if (!regions_[i].written) continue;
    regions_[i].needs_resync = true;
    slices.push_back({i * slices_per_region_, std::min((i + 1) * slices_per_region_, slices_)});
  }
  return slices;
}

void DirtyMap::mark_synced_below(uint64_t slice) {
  const std::lock_guard lock(mutex_);
  const uint64_t end = slice >= slices_ ? regions_.size() : slice / slices_per_region_;
  for (uint64_t i = 0; i < end; ++i) regions_[i].needs_resync = false;
}

// The lock puts each mark either into the next snapshot, or after this.
void DirtyMap::insist_on_written_bits(bool insists) {
  const std::lock_guard lock(mutex_);
  insists_ = insists;
}

bool DirtyMap::has_new_marks() const {
  const std::lock_guard lock(mutex_);
  return has_new_marks_;
}

DirtyMap::Snapshot DirtyMap::snapshot() const {
  const std::lock_guard lock(mutex_);
  Snapshot result{RegionBits::none(regions_.size()), in_use_.wanted};
  for (size_t i = 0; i < regions_.size(); ++i) {
    const Region& region = regions_[i];
    const bool unsynced = region.exposed.wanted || region.needs_resync;
    GFRAID_CHECK(region.written || !unsynced);
    if (!region.written) continue;
    result.bits.written[i] = true;
    result.bits.unsynced[i] = unsynced;
    result.bits.exposed[i] = region.exposed.wanted;
  }
  return result;
}

void DirtyMap::mark_durable(const Snapshot& snapshot) {
  const std::lock_guard lock(mutex_);
  in_use_.durable = in_use_.wanted && snapshot.in_use;
  has_new_marks_ = in_use_.wanted && !in_use_.durable;
  for (size_t i = 0; i < regions_.size(); ++i) {
    regions_[i].is_durably_written = regions_[i].written && snapshot.bits.written[i];
    has_new_marks_ |= insists_ && regions_[i].written && !snapshot.bits.written[i];
    Flag& exposed = regions_[i].exposed;
    if (!exposed.wanted) continue;
    exposed.durable = snapshot.bits.exposed[i];
    has_new_marks_ |= !exposed.durable;
  }
}

bool DirtyMap::needs_sweep(bool keep_written) const {
  const std::lock_guard lock(mutex_);
  return in_use_.wanted || (!keep_written && std::ranges::any_of(regions_, &Region::written));
}

void DirtyMap::begin_sweep() {
  const std::lock_guard lock(mutex_);
  oldest_pin_ = ++sweep_;
  pins_.for_each([this](Pins& pins) {
    const std::lock_guard pins_lock(pins.mutex);
    if (!pins.counts.empty()) oldest_pin_ = std::min(oldest_pin_, pins.counts.begin()->first);
  });
}

bool DirtyMap::finish_sweep(bool keep_written, bool lazy) {
  const std::lock_guard lock(mutex_);
  const auto is_quiet = [&](const Region& region) {
    return region.last_sweep + (lazy ? 1 : 0) < oldest_pin_;
  };
  bool changed =
      std::ranges::all_of(regions_, is_quiet) && regions_to_resync() == 0 && in_use_.clear();
  for (Region& region : regions_) {
    if (!region.written || !is_quiet(region)) continue;
    changed |= region.exposed.clear();
    if (keep_written || region.needs_resync) continue;
    region.written = region.is_durably_written = false;
    changed = true;
  }
  return changed;
}

}  // namespace gfraid
