// Stripes of random data whose chunks are scattered over some memory, and ways to code them. Each
// run first spoils its outputs, and throws Error unless they are right at the end.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/units.h"
#include "gfraid/codec.h"
#include "shape.h"
#include "stopwatch.h"

namespace gfraid::bench {

// How many stripes must be in flight for the codec to fill every launch.
inline size_t deep_queue(Shape shape, size_t chunk_bytes) {
  return divide_up(256 * kMiB, shape.k * chunk_bytes);
}

enum class Operation {
  encode,
  encode_with_sums,
  decode,  // Of the first m positions.
};

class Workload {
 public:
  // Chunks lie `pitch_bytes` apart, in random order. `memory` holds random bytes.
  Workload(std::span<std::byte> memory, Shape shape, size_t chunk_bytes, size_t pitch_bytes);

  // One thread keeps `depth` batches of one stripe each in flight.
  Rate run_batches(Codec& codec, Operation operation, size_t depth, Urgency urgency,
                   double seconds);

  // Each thread encodes its share of the stripes with ISA-L.
  Rate run_isal(Operation operation, int threads, double seconds);

  // `code` must do all the jobs that it is given.
  Rate run(Operation operation, const std::function<Rate(std::span<const Job>)>& code);

 private:
  std::vector<Job> jobs(Operation operation);
  void check(Operation operation);

  Shape shape_;
  size_t chunk_bytes_;
  std::shared_ptr<const Transform> encoder_;
  std::shared_ptr<const Transform> decoder_;
  std::vector<std::byte*> chunks_;  // k+m for each stripe, by position.
  std::vector<uint32_t> sums_;      // Those of each chunk in turn.
};

}  // namespace gfraid::bench
