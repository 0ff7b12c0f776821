// `gfraid-bench array`.
#pragma once

#include <string>
#include <vector>

#include "report.h"
#include "test_array.h"

namespace gfraid::bench {

struct ArrayBenchOptions {
  TestArrayOptions array;
  std::vector<Shape> shapes = {{8, 3}};
  std::vector<std::string> jobs = job_names();
  std::vector<std::string> backends = {"auto"};
  int clients = 1;
  bool over_nbd = false;
  double seconds = 1;  // For each measurement, except of a rebuild or scrub.
  int rounds = 3;      // The measurements take turns, and the median of each is reported.

  static std::vector<std::string> job_names();
};

Report run_array_bench(const ArrayBenchOptions& options);

// Serves the first shape, on the first backend, to outside NBD clients until a signal comes. Then
// checks the parity of what they wrote.
void serve_test_array(const ArrayBenchOptions& options, const std::string& socket);

}  // namespace gfraid::bench
