// `gfraid-bench codec`.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "report.h"
#include "workload.h"

namespace gfraid::bench {

struct CodecBenchOptions {
  std::vector<Shape> shapes = {{8, 2}, {8, 3}, {16, 4}, {24, 6}, {32, 8}};
  size_t chunk_bytes = size_t{64} << 10;
  size_t memory_bytes = size_t{1} << 30;
  double seconds = 0.2;  // For each measurement.
  int rounds = 3;        // The measurements take turns, and the median of each is reported.
  std::string gpu = "0";
  bool routing = false;  // Compare the backends under several loads instead.
};

Report run_codec_bench(const CodecBenchOptions& options);

}  // namespace gfraid::bench
