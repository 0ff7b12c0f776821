#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace gfraid::bench {

struct Rate {
  double gb_per_s = 0;
  double cores = 0;  // Of the whole process, the driver's threads included.
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // `others_seconds` is processor time to leave out.
  Rate rate(uint64_t bytes, double others_seconds = 0) const {
    const double wall = seconds();
    const double used = double(std::clock() - start_cpu_) / CLOCKS_PER_SEC - others_seconds;
    return {double(bytes) / 1e9 / wall, used / wall};
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  std::clock_t start_cpu_ = std::clock();
};

}  // namespace gfraid::bench
