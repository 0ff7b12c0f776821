#include "metadata/lost_bytes.h"

#include "format/label.h"

namespace gfraid {

bool LostBytes::intersects(Range range) const {
  if (!any_) return false;
  const std::lock_guard lock(mutex_);
  return ranges_.intersects(range);
}

RangeSet LostBytes::snapshot() const {
  const std::lock_guard lock(mutex_);
  return ranges_;
}

bool LostBytes::insert(const std::vector<Range>& ranges) {
  const std::lock_guard lock(mutex_);
  // A quarter of the room stays free, since a write into a lost range can split it in two.
  if (ranges_.range_count() + ranges.size() > kMaxLostRanges * 3 / 4) return false;
  for (const Range range : ranges) ranges_.insert(range);
  any_ = true;
  return true;
}

bool LostBytes::erase(Range range) {
  const std::lock_guard lock(mutex_);
  if (!ranges_.intersects(range)) return true;
  RangeSet rest = ranges_;
  rest.erase(range);
  if (rest.range_count() > kMaxLostRanges) return false;
  ranges_ = std::move(rest);
  any_ = !ranges_.empty();
  return true;
}

}  // namespace gfraid
