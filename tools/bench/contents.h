// What a benchmark writes to the volume, and how it knows that the array has it right.
//
// The bytes are random, in two editions: one to fill the volume, and one for the timed writes. A
// few stripes, spread evenly, are *samples*, in which every block is followed and checked.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include "base/range_set.h"
#include "format/geometry.h"

namespace gfraid::bench {

void fill_randomly(std::span<std::byte> bytes);

// Thread-safe. Offsets and lengths are whole blocks.
class Contents {
 public:
  enum class Edition { first, second };
  static constexpr size_t kMaxLengthBytes = kMiB;

  explicit Contents(const Geometry& geometry);

  // The stripes whose number is a multiple of this are the samples.
  uint64_t sample_stride() const { return stride_; }
  bool is_sampled(uint64_t offset) const { return offset / stripe_bytes_ % stride_ == 0; }
  std::vector<Range> samples() const;

  static std::span<const std::byte> bytes(uint64_t offset, size_t length, Edition edition);

  // That range has been given its second edition.
  void note_rewritten(Range range);
  // Whether `bytes`, read from `offset`, are right wherever they lie in a sample.
  bool matches(uint64_t offset, std::span<const std::byte> bytes) const;

 private:
  size_t index_of(uint64_t sampled_offset) const;

  const uint64_t size_bytes_;
  const uint64_t stripe_bytes_;
  const uint64_t stride_;
  std::vector<std::atomic<Edition>> editions_;  // Of each sampled block.
};

}  // namespace gfraid::bench
