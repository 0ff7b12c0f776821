// Identifies the runs that an array has had. Generations cannot do that, since two copies of an
// array that run apart count up alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace gfraid {

// Added at each start that may write, whenever a member is dropped, and at a clean stop.
struct Mark {
  uint64_t id = 0;          // Random. Zero stands for all that came before the first mark.
  uint64_t generation = 0;  // Of the first label that had it.
  bool operator==(const Mark&) const = default;
};

// The latest marks, oldest first. There is always one.
struct Lineage {
  static constexpr size_t kMaxMarks = 128;

  std::vector<Mark> marks = {Mark()};

  const Mark& newest() const { return marks.back(); }
  void add(Mark mark);

  // Whether a label with the lineage `earlier` and that base generation is an ancestor of this one.
  // Also false if it is so old that its marks have been forgotten.
  bool continues(const Lineage& earlier, uint64_t base_generation) const;
  // Whether the lineage contains `mark`, or may have before its oldest marks were forgotten.
  bool has_passed(const Mark& mark) const;

  bool operator==(const Lineage&) const = default;
};

}  // namespace gfraid
