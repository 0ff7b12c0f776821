#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace gfraid {

// [begin, end)
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
  bool contains(uint64_t value) const { return begin <= value && value < end; }
  bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
  bool operator==(const Range&) const = default;
};

// A set of integers, kept as ranges that neither overlap nor touch.
class RangeSet {
 public:
  void insert(Range range);
  void insert(const RangeSet& other);
  void erase(Range range);
  bool intersects(Range range) const { return first_within(range).has_value(); }
  // The first run of the set's members that lie in `range`.
  std::optional<Range> first_within(Range range) const;
  RangeSet intersection(const RangeSet& other) const;

  // How many integers it holds.
  uint64_t size() const;
  bool empty() const { return ends_.empty(); }
  size_t range_count() const { return ends_.size(); }
  // In ascending order.
  std::vector<Range> ranges() const;

  bool operator==(const RangeSet&) const = default;

 private:
  std::map<uint64_t, uint64_t> ends_;  // Maps each range's begin to its end.
};

}  // namespace gfraid
