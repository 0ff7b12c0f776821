// For the copy of the engine that tests/sim/write-breakable makes.
#pragma once

#include <cstdlib>
#include <string>

namespace gfraid {

inline bool is_broken(int number) {
  static const char* const chosen = std::getenv("GFRAID_BREAK");
  static const int chosen_number = chosen != nullptr ? std::stoi(chosen) : 0;
  return number == chosen_number;
}

}  // namespace gfraid
