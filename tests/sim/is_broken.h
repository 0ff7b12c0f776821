// For the copy of the engine that tests/sim/write-breakable makes.
#pragma once

#include <cstdlib>
#include <string>
#include <utility>

namespace gfraid {

inline bool is_broken(int number) {
  static const char* const chosen = std::getenv("GFRAID_BREAK");
  static const int chosen_number = chosen != nullptr ? std::stoi(chosen) : 0;
  return number == chosen_number;
}

// g++ 12 miscompiles ?: within a co_await. A task that is not awaited never runs.
template <class T>
T either(bool wants_first, T first, T second) {
  return std::move(wants_first ? first : second);
}

}  // namespace gfraid
