#include "base/range_set.h"

#include <algorithm>

namespace gfraid {

void RangeSet::insert(Range range) {
  if (range.size() == 0) return;
  erase(range);
  if (const auto next = ends_.find(range.end); next != ends_.end()) {
    range.end = next->second;
    ends_.erase(next);
  }
  const auto after = ends_.lower_bound(range.begin);
  if (after != ends_.begin() && std::prev(after)->second == range.begin) {
    std::prev(after)->second = range.end;
  } else {
    ends_.emplace(range.begin, range.end);
  }
}

void RangeSet::insert(const RangeSet& other) {
  for (const auto& [begin, end] : other.ends_) insert({begin, end});
}

void RangeSet::erase(Range range) {
  while (intersects(range)) {
    const auto last = std::prev(ends_.lower_bound(range.end));
    const auto [begin, end] = *last;
    ends_.erase(last);
    if (begin < range.begin) ends_.emplace(begin, range.begin);
    if (end > range.end) ends_.emplace(range.end, end);
  }
}

std::optional<Range> RangeSet::first_within(Range range) const {
  auto first = ends_.upper_bound(range.begin);
  if (first != ends_.begin() && std::prev(first)->second > range.begin) --first;
  if (range.size() == 0 || first == ends_.end() || first->first >= range.end) return std::nullopt;
  return Range{std::max(first->first, range.begin), std::min(first->second, range.end)};
}

RangeSet RangeSet::intersection(const RangeSet& other) const {
  RangeSet both;
  for (const auto& [begin, end] : ends_) {
    for (auto run = other.first_within({begin, end}); run;
         run = other.first_within({run->end, end})) {
      both.insert(*run);
    }
  }
  return both;
}

uint64_t RangeSet::size() const {
  uint64_t count = 0;
  for (const auto& [begin, end] : ends_) count += end - begin;
  return count;
}

std::vector<Range> RangeSet::ranges() const {
  std::vector<Range> result;
  result.reserve(ends_.size());
  for (const auto& [begin, end] : ends_) result.push_back({begin, end});
  return result;
}

}  // namespace gfraid
