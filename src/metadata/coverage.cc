#include "metadata/coverage.h"

#include <algorithm>

namespace gfraid {

Coverage::Coverage(const Label& label) : stamp_(label.table_stamp) { resize(label); }

void Coverage::resize(const Label& label) {
  const std::lock_guard lock(mutex_);
  slices_ = label.geometry.slices();
  slices_per_zone_ = slices_per_zone(label.geometry);
  is_gap_ = label.sum_gaps;
  gap_count_ = std::ranges::count(is_gap_, true);
  is_gap_.resize(zone_count(label.geometry));
}

bool Coverage::open_gap(Range slices) {
  const std::lock_guard lock(mutex_);
  const int64_t before = gap_count_;
  for (uint64_t zone = slices.begin / slices_per_zone_; zone * slices_per_zone_ < slices.end;
       ++zone) {
    if (!is_gap_[zone]) ++gap_count_;
    is_gap_[zone] = true;
  }
  if (gap_count_ == before) return false;
  ++openings_;
  return true;
}

void Coverage::close_gap(Range slices) {
  const std::lock_guard lock(mutex_);
  const uint64_t end = slices.end == slices_ ? is_gap_.size() : slices.end / slices_per_zone_;
  for (uint64_t zone = divide_up(slices.begin, slices_per_zone_); zone < end; ++zone) {
    if (is_gap_[zone]) --gap_count_;
    is_gap_[zone] = false;
  }
}

bool Coverage::is_gap(Range slices) const {
  const std::lock_guard lock(mutex_);
  for (uint64_t zone = slices.begin / slices_per_zone_; zone * slices_per_zone_ < slices.end;
       ++zone) {
    if (!is_gap_[zone]) return false;
  }
  return true;
}

RangeSet Coverage::gaps() const {
  RangeSet slices;
  const std::lock_guard lock(mutex_);
  for (auto next = is_gap_.begin(); has_gaps() && next != is_gap_.end();) {
    const auto first = std::find(next, is_gap_.end(), true);
    next = std::find(first, is_gap_.end(), false);
    if (first == next) break;
    slices.insert({(first - is_gap_.begin()) * slices_per_zone_,
                   std::min<uint64_t>((next - is_gap_.begin()) * slices_per_zone_, slices_)});
  }
  return slices;
}

TableVersion Coverage::stamp() const {
  const std::lock_guard lock(mutex_);
  return stamp_;
}

void Coverage::set_stamp(TableVersion stamp) {
  const std::lock_guard lock(mutex_);
  stamp_ = stamp;
}

uint64_t Coverage::copy_to(Label& label) const {
  const std::lock_guard lock(mutex_);
  label.sum_gaps = label.sums.is_on() ? is_gap_ : std::vector<bool>();
  label.table_stamp = stamp_;
  return openings_;
}

}  // namespace gfraid
