// The test that a backend passes before it is trusted: mixed jobs, compared with the reference.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "gfraid/codec.h"

namespace gfraid::codec {

class SelfTest {
 public:
  static constexpr size_t kMemoryBytes = size_t{512} << 10;

  // Lays out jobs in `memory`, which is aligned for them: every number of rows, every coefficient,
  // both verdicts, lengths that end in the middle of a backend's unit of work, and sums.
  explicit SelfTest(std::span<std::byte, kMemoryBytes> memory);

  std::span<const Job> jobs() const { return jobs_; }

  // Whether the outputs are now right, and every other byte of the memory is as it was.
  bool passed() const;

 private:
  struct Case {
    std::shared_ptr<const Transform> transform;
    std::vector<const std::byte*> inputs;
    std::vector<std::byte*> outputs;
  };

  std::byte* take_buffer(size_t bytes);
  void add_job(const Matrix& matrix, std::vector<const std::byte*> inputs, size_t length_bytes,
               Output output, bool with_sums);

  std::span<std::byte> memory_;
  size_t used_bytes_ = 0;
  std::deque<Case> cases_;
  std::vector<Job> jobs_;
  std::vector<std::byte> expected_;
};

}  // namespace gfraid::codec
