#include "metadata/space_map.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "base/check.h"

namespace gfraid {
namespace {

constexpr uint64_t kUnitsPerWord = MapSector::kUnitsPerWord;
// A set of a word's units has the lower bit of each.
constexpr uint64_t kEveryUnit = 0x5555555555555555;

uint64_t spread(Space state, uint64_t units) { return static_cast<uint64_t>(state) * units; }

uint64_t units_in(Space state, uint64_t bits) {
  const uint64_t difference = bits ^ spread(state, kEveryUnit);
  return ~(difference | difference >> 1) & kEveryUnit;
}

uint64_t units_below(uint64_t unit, uint64_t word) {
  const uint64_t count = unit - std::min(unit, word * kUnitsPerWord);
  return count >= kUnitsPerWord ? kEveryUnit : kEveryUnit & ((uint64_t{1} << 2 * count) - 1);
}

uint64_t units_among(Range units, uint64_t word) {
  return units_below(units.end, word) & ~units_below(units.begin, word);
}

}  // namespace

SpaceMap::SpaceMap(const Label& label)
    : layout_(label.map.bytes != 0 ? label.map : MapLayout::plan(label.geometry, label.log_bytes)),
      slices_(label.geometry.slices()),
      slices_per_unit_(layout_.unit_bytes / label.geometry.slice_width_bytes()),
      words_(layout_.bytes / kSectorBytes * MapSector::kWords),
      blocks_(layout_.bytes / kBlockBytes),
      is_loaded_(label.map.id == 0 || !label.has_unsynced_space) {}

Range SpaceMap::unit_numbers(Range slices) const {
  GFRAID_CHECK(slices.begin <= slices.end && slices.end <= slices_);
  return {slices.begin / slices_per_unit_, divide_up(slices.end, slices_per_unit_)};
}

Range SpaceMap::slices_of(Range unit_numbers) const {
  return {std::min(unit_numbers.begin * slices_per_unit_, slices_),
          std::min(unit_numbers.end * slices_per_unit_, slices_)};
}

Range SpaceMap::block_numbers(Range slices) const {
  const Range units = unit_numbers(slices);
  return {units.begin / kUnitsPerMapBlock, divide_up(units.end, kUnitsPerMapBlock)};
}

Range SpaceMap::slices_of_sector(uint64_t index) const {
  return slices_of({index * MapSector::kUnits, (index + 1) * MapSector::kUnits});
}

Range SpaceMap::units_around(Range slices) const { return slices_of(unit_numbers(slices)); }

// The last unit may be short.
Range SpaceMap::units_within(Range slices) const {
  const Range whole{round_up(slices.begin, slices_per_unit_),
                    slices.end == slices_ ? slices_ : round_down(slices.end, slices_per_unit_)};
  return whole.begin < whole.end ? whole : Range{slices.end, slices.end};
}

Space SpaceMap::state_of(uint64_t slice) const {
  const uint64_t unit = slice / slices_per_unit_;
  return static_cast<Space>(words_[unit / kUnitsPerWord] >> 2 * (unit % kUnitsPerWord) & 3);
}

uint64_t SpaceMap::find_first(Space state, bool is_wanted, Range slices) const {
  const Range units = unit_numbers(slices);
  for (uint64_t word = units.begin / kUnitsPerWord; word * kUnitsPerWord < units.end; ++word) {
    const uint64_t alike = units_in(state, words_[word]);
    const uint64_t found = (is_wanted ? alike : ~alike) & units_among(units, word);
    if (found == 0) continue;
    const uint64_t unit = word * kUnitsPerWord + std::countr_zero(found) / 2;
    return std::max(unit * slices_per_unit_, slices.begin);
  }
  return slices.end;
}

uint64_t SpaceMap::find(Space state, Range slices) const { return find_first(state, true, slices); }

bool SpaceMap::is_all(Space state, Range slices) const {
  return find_first(state, false, slices) == slices.end;
}

// The first unit is looked at only once, since it may change meanwhile.
SpaceMap::Run SpaceMap::first_run(Range slices) const {
  const Space state = state_of(slices.begin);
  const uint64_t second = std::min(round_up(slices.begin + 1, slices_per_unit_), slices.end);
  return {{slices.begin, find_first(state, false, {second, slices.end})}, state};
}

std::vector<SpaceMap::Run> SpaceMap::runs(Range slices) const {
  std::vector<Run> found;
  while (slices.size() > 0) slices.begin = found.emplace_back(first_run(slices)).slices.end;
  return found;
}

bool SpaceMap::holds_data(uint64_t slice) const {
  if (is_used(slice)) return true;
  const std::lock_guard lock(mutex_);
  return is_used(slice) || filled_.intersects({slice, slice + 1});
}

RangeSet SpaceMap::filled_within(Range slices) const {
  RangeSet wanted;
  wanted.insert(slices);
  const std::lock_guard lock(mutex_);
  return wanted.intersection(filled_);
}

RangeSet SpaceMap::filled_units(Range slices) const {
  RangeSet units;
  for (const Range filled : filled_within(slices).ranges()) units.insert(units_around(filled));
  return units;
}

uint64_t SpaceMap::count_data_slices(Range slices) const {
  if (slices.size() == 0) return 0;
  const Range units = unit_numbers(slices);
  uint64_t count = 0;
  for (uint64_t word = units.begin / kUnitsPerWord; word * kUnitsPerWord < units.end; ++word) {
    count += std::popcount(units_in(Space::used, words_[word]) & units_among(units, word));
  }
  const uint64_t before = is_used(slices.begin) ? slices.begin % slices_per_unit_ : 0;
  const uint64_t after = is_used(slices.end - 1) ? units.end * slices_per_unit_ - slices.end : 0;
  count = std::max(count * slices_per_unit_, before + after) - before - after;
  return count + filled_within(slices).size();
}

uint64_t SpaceMap::count_data_bytes(const Placement& placement, Range slices) const {
  const auto count = [&](Range side, const Geometry& geometry) -> uint64_t {
    side = {std::max(side.begin, slices.begin), std::min({side.end, slices.end, slices_})};
    if (side.begin >= side.end) return 0;
    return count_data_slices(side) * geometry.slice_width_bytes() * geometry.data_members;
  };
  return std::min(
      count({0, placement.frontier()}, placement.geometry()) +
          count({placement.gap().end, placement.geometry().slices()}, placement.old_geometry()),
      placement.size_bytes());
}

bool SpaceMap::has_unsaved_claims(Range slices) const {
  const Range numbers = block_numbers(slices);
  return std::ranges::any_of(std::span(blocks_).subspan(numbers.begin, numbers.size()),
                             &BlockState::has_unsaved_claims);
}

void SpaceMap::store(uint64_t word, uint64_t bits) {
  unsynced_units_ += std::popcount(units_in(Space::unsynced, bits));
  unsynced_units_ -= std::popcount(units_in(Space::unsynced, words_[word].exchange(bits)));
}

void SpaceMap::set(Range slices, Space state) {
  GFRAID_CHECK(slices.size() > 0 && units_around(slices) == slices);
  const Range units = unit_numbers(slices);
  const std::lock_guard lock(mutex_);
  for (uint64_t word = units.begin / kUnitsPerWord; word * kUnitsPerWord < units.end; ++word) {
    const uint64_t chosen = units_among(units, word);
    const uint64_t bits = (words_[word] & ~(3 * chosen)) | spread(state, chosen);
    if (bits == words_[word]) continue;
    BlockState& block = blocks_[word * kUnitsPerWord / kUnitsPerMapBlock];
    block.is_unsaved = true;
    if (state == Space::used) block.has_unsaved_claims = block.has_new_claims = true;
    store(word, bits);
  }
  filled_.erase(slices);
  filled_ranges_ = filled_.range_count();
  if (state == Space::used) return;
  for (uint64_t i = 0; i < std::min<uint64_t>(units.size(), times_freed_.size()); ++i) {
    ++times_freed_[(units.begin + i) % times_freed_.size()];
  }
}

void SpaceMap::fill(Range slices) {
  const std::lock_guard lock(mutex_);
  GFRAID_CHECK(!has_any(Space::used, slices));
  filled_.insert(slices);
  filled_ranges_ = filled_.range_count();
}

bool SpaceMap::heat(Range slices) {
  const Range numbers = block_numbers(slices);
  const std::lock_guard lock(mutex_);
  bool is_durable = true;
  for (BlockState& block : std::span(blocks_).subspan(numbers.begin, numbers.size())) {
    block.is_unsaved |= !std::exchange(block.is_hot, true);
    block.was_heated_lately = true;
    is_durable &= block.is_durably_hot;
  }
  return is_durable;
}

std::vector<Range> SpaceMap::list_idle_hot_blocks(bool lazy) {
  const std::lock_guard lock(mutex_);
  std::vector<Range> idle;
  for (uint64_t i = 0; i < blocks_.size(); ++i) {
    const bool is_busy = std::exchange(blocks_[i].was_heated_lately, false) && lazy;
    if (!blocks_[i].is_hot || is_busy) continue;
    idle.push_back(slices_of({i * kUnitsPerMapBlock, (i + 1) * kUnitsPerMapBlock}));
  }
  return idle;
}

void SpaceMap::cool(Range slices) {
  const std::lock_guard lock(mutex_);
  if (filled_.intersects(slices)) return;
  BlockState& block = blocks_[block_numbers(slices).begin];
  block.is_hot = block.is_durably_hot = false;
  block.is_unsaved = true;
}

// New space is unsynced, and so is a unit whose parts differ, or that has more slices than before.
void SpaceMap::resize(const Geometry& geometry, const MapLayout& layout) {
  GFRAID_CHECK(filled_.empty());
  const std::vector<Run> old = runs({0, std::min(slices_, geometry.slices())});
  layout_ = layout;
  slices_ = geometry.slices();
  slices_per_unit_ = layout.unit_bytes / geometry.slice_width_bytes();
  words_ = std::vector<std::atomic<uint64_t>>(layout.bytes / kSectorBytes * MapSector::kWords);
  blocks_ = std::vector<BlockState>(layout.bytes / kBlockBytes);
  unsynced_units_ = 0;

  set({0, slices_}, Space::unsynced);
  for (const Run& run : old) {
    const Range units =
        run.state == Space::used ? units_around(run.slices) : units_within(run.slices);
    if (units.size() > 0) set(units, run.state);
  }
}

// Whatever the sector says of units past the volume's end, they count as used.
void SpaceMap::load(uint64_t index, const MapSector& sector) {
  const Range units = unit_numbers({0, slices_});
  const std::lock_guard lock(mutex_);
  for (uint64_t i = 0; i < MapSector::kWords; ++i) {
    const uint64_t word = index * MapSector::kWords + i;
    store(word, sector.words[i] & 3 * units_among(units, word));
  }
}

void SpaceMap::mark_unsaved(Range slices) {
  const Range numbers = block_numbers(slices);
  const std::lock_guard lock(mutex_);
  for (uint64_t i = numbers.begin; i < numbers.end; ++i) blocks_[i].is_unsaved = true;
}

std::vector<SpaceMap::Block> SpaceMap::begin_save() {
  std::vector<Block> unsaved;
  for (uint64_t i = 0; i < blocks_.size(); ++i) {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(blocks_[i].is_unsaved, false)) continue;
    const bool has_claims = std::exchange(blocks_[i].has_new_claims, false);
    uint64_t word = i * kUnitsPerMapBlock / kUnitsPerWord;
    for (MapSector& sector : unsaved.emplace_back(Block{i, has_claims}).sectors) {
      sector.is_hot = blocks_[i].is_hot;
      for (uint64_t& bits : sector.words) bits = words_[word++];
    }
  }
  return unsaved;
}

void SpaceMap::finish_save(const std::vector<Block>& saved) {
  const std::lock_guard lock(mutex_);
  for (const Block& one : saved) {
    BlockState& block = blocks_[one.index];
    block.is_durably_hot = block.is_hot && one.sectors.front().is_hot;
    block.has_unsaved_claims = block.has_new_claims;
  }
}

}  // namespace gfraid
