#include "metadata/dirty_map.h"

#include <algorithm>

#include "base/check.h"

namespace gfraid {
namespace {

// Setting a `written` bit costs a label write, and keeping it costs nothing until a member drops
// out. So on a busy array the bit stays set for this many sweeps after the region's last write.
constexpr uint64_t kWrittenSweeps = 15;

}  // namespace

DirtyMap::RegionPin::RegionPin(DirtyMap& map, Range slices)
    : map_(map),
      regions_{slices.begin / map.slices_per_region_,
               divide_up(slices.end, map.slices_per_region_)} {
  GFRAID_CHECK(slices.begin < slices.end && slices.end <= map.slices_);
  const std::lock_guard lock(map_.mutex_);
  for (uint64_t i = regions_.begin; i < regions_.end; ++i) ++map_.regions_[i].pins;
}

DirtyMap::RegionPin::~RegionPin() {
  const std::lock_guard lock(map_.mutex_);
  for (uint64_t i = regions_.begin; i < regions_.end; ++i) {
    GFRAID_CHECK(map_.regions_[i].pins > 0);
    --map_.regions_[i].pins;
    map_.regions_[i].last_sweep = map_.sweep_;
  }
}

bool DirtyMap::RegionPin::mark(bool unlogged) {
  const std::lock_guard lock(map_.mutex_);
  map_.in_use_.wanted = true;
  bool durable = map_.in_use_.durable;
  for (uint64_t i = regions_.begin; i < regions_.end; ++i) {
    Region& region = map_.regions_[i];
    region.written.wanted = true;
    region.exposed.wanted |= unlogged;
    durable = durable && region.written.durable && (region.exposed.durable || !unlogged);
  }
  return durable;
}

DirtyMap::DirtyMap(const Label& label, bool in_use)
    : slices_(label.geometry.slices()),
      slices_per_region_(label.slices_per_region()),
      regions_(label.region_count()),
      in_use_{in_use} {
  for (size_t i = 0; i < regions_.size(); ++i) {
    const bool unsynced = label.regions.unsynced[i] || label.regions.exposed[i];
    regions_[i] = {.written = {label.regions.written[i] || unsynced}, .needs_resync = unsynced};
    regions_[i].missed = regions_[i].written.wanted;
    in_use_.wanted |= unsynced;
  }
}

bool DirtyMap::is_written(uint64_t slice) const {
  const std::lock_guard lock(mutex_);
  return regions_[slice / slices_per_region_].written.wanted;
}

bool DirtyMap::is_missed(uint64_t slice) const {
  const std::lock_guard lock(mutex_);
  return regions_[slice / slices_per_region_].missed;
}

void DirtyMap::note_join(const std::function<void()>& publish) {
  const std::lock_guard lock(mutex_);
  publish();
  for (Region& region : regions_) region.missed = region.written.wanted;
}

bool DirtyMap::needs_resync(uint64_t slice) const {
  const std::lock_guard lock(mutex_);
  return regions_[slice / slices_per_region_].needs_resync;
}

uint64_t DirtyMap::regions_to_resync() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(regions_, true, &Region::needs_resync);
}

std::vector<Range> DirtyMap::resync_written_regions() {
  const std::lock_guard lock(mutex_);
  in_use_.wanted = true;
  std::vector<Range> slices;
  for (uint64_t i = 0; i < regions_.size(); ++i) {
    if (!regions_[i].written.wanted) continue;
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

DirtyMap::Snapshot DirtyMap::snapshot() const {
  const std::lock_guard lock(mutex_);
  Snapshot result{.in_use = in_use_.wanted};
  for (const Region& region : regions_) {
    GFRAID_CHECK(region.written.wanted || !(region.exposed.wanted || region.needs_resync));
    result.bits.written.push_back(region.written.wanted);
    result.bits.unsynced.push_back(region.exposed.wanted || region.needs_resync);
    result.bits.exposed.push_back(region.exposed.wanted);
  }
  return result;
}

void DirtyMap::mark_durable(const Snapshot& snapshot) {
  const std::lock_guard lock(mutex_);
  in_use_.durable = in_use_.wanted && snapshot.in_use;
  for (size_t i = 0; i < regions_.size(); ++i) {
    Region& region = regions_[i];
    region.written.durable = region.written.wanted && snapshot.bits.written[i];
    region.exposed.durable = region.exposed.wanted && snapshot.bits.exposed[i];
  }
}

bool DirtyMap::needs_sweep(bool keep_written) const {
  const std::lock_guard lock(mutex_);
  if (in_use_.wanted) return true;
  return !keep_written &&
         std::ranges::any_of(regions_, [](const Region& region) { return region.written.wanted; });
}

void DirtyMap::begin_sweep() {
  const std::lock_guard lock(mutex_);
  ++sweep_;
}

bool DirtyMap::finish_sweep(bool keep_written, bool lazy) {
  const std::lock_guard lock(mutex_);
  const auto is_quiet = [&](const Region& region, uint64_t sweeps) {
    return region.pins == 0 && region.last_sweep + (lazy ? sweeps : 0) < sweep_;
  };
  const bool all_quiet = std::ranges::all_of(
      regions_, [&](const Region& region) { return is_quiet(region, 1) && !region.needs_resync; });

  bool changed = all_quiet && in_use_.clear();
  for (Region& region : regions_) {
    if (is_quiet(region, 1)) changed |= region.exposed.clear();
    if (!keep_written && !region.needs_resync && (all_quiet || is_quiet(region, kWrittenSweeps))) {
      changed |= region.written.clear();
    }
  }
  return changed;
}

}  // namespace gfraid
