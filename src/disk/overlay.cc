#include "disk/overlay.h"

#include <algorithm>

#include "base/units.h"

namespace gfraid {

void Overlay::set(Range range, std::optional<uint64_t> logged_at) {
  erase(range);
  if (!logged_at) return zeros_.insert(range);
  for (uint64_t at = 0; at < range.size(); at += kBlockBytes) {
    logged_[range.begin + at] = *logged_at + at;
  }
}

void Overlay::erase(Range range) {
  logged_.erase(logged_.lower_bound(range.begin), logged_.lower_bound(range.end));
  zeros_.erase(range);
}

Overlay::Run Overlay::first_run(Range range) const {
  auto block = logged_.lower_bound(range.begin);
  if (block != logged_.end() && block->first == range.begin) {
    Run run{Run::Source::log, {range.begin, range.begin}, block->second};
    while (run.range.end < range.end && block != logged_.end() && block->first == run.range.end &&
           block->second == run.logged_at + run.range.size()) {
      run.range.end += kBlockBytes;
      ++block;
    }
    return run;
  }

  if (block != logged_.end()) range.end = std::min(range.end, block->first);
  const std::optional<Range> zeros = zeros_.first_within(range);
  if (zeros && zeros->begin == range.begin) return {Run::Source::zeros, *zeros};
  return {Run::Source::unchanged, {range.begin, zeros ? zeros->begin : range.end}};
}

}  // namespace gfraid
