#include "format/lineage.h"

#include <algorithm>

namespace gfraid {

void Lineage::add(Mark mark) {
  if (marks.size() == kMaxMarks) marks.erase(marks.begin());
  marks.push_back(mark);
}

// A copy of the array that ran without adding a mark, as under the first release, is detected by
// its generation.
bool Lineage::continues(const Lineage& earlier, uint64_t base_generation) const {
  const auto shared = std::ranges::find(marks, earlier.newest());
  if (shared == marks.end()) return false;
  const auto next = std::next(shared);
  return next == marks.end() || base_generation < next->generation;
}

bool Lineage::has_passed(const Mark& mark) const {
  return std::ranges::count(marks, mark) > 0 ||
         (marks.size() == kMaxMarks && mark.generation < marks.front().generation);
}

}  // namespace gfraid
