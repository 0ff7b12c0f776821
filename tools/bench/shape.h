#pragma once

#include <fmt/core.h>

#include <string>

namespace gfraid::bench {

struct Shape {
  int k;
  int m;

  std::string name() const { return fmt::format("{}+{}", k, m); }
  bool operator==(const Shape&) const = default;
};

}  // namespace gfraid::bench
