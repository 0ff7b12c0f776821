#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer_pool.h"
#include "base/range_set.h"
#include "base/semaphore.h"

namespace gfraid {

// The bytes of one request, in pool buffers.
//
// The range is cut at every multiple of the buffer size, and each piece lies in its buffer where
// it would lie in the stripe cache. So the cache can keep the buffer instead of copying it.
class Payload {
 public:
  struct Piece {
    Buffer buffer;
    uint64_t volume_offset;
    uint32_t buffer_offset;
    uint32_t length;

    // Valid until the payload is next passed to the volume, which may exchange the buffer.
    std::span<std::byte> bytes() const { return {buffer.data() + buffer_offset, length}; }
  };

  static size_t buffers_needed(const BufferPool& pool, uint64_t offset, uint32_t length);

  Payload() = default;
  // `permit` is for buffers_needed() buffers.
  Payload(BufferPool& pool, Permit permit, uint64_t offset, uint32_t length);
  Payload(Payload&&) = default;
  Payload& operator=(Payload other) noexcept;
  ~Payload() = default;

  uint64_t offset() const { return offset_; }
  uint32_t length() const { return length_; }
  Range range() const { return {offset_, offset_ + length_}; }
  std::span<Piece> pieces() { return pieces_; }
  std::span<const Piece> pieces() const { return pieces_; }

  // Keeps only the first `length` bytes.
  void truncate(uint32_t length);

  // `bytes` has the payload's length.
  void copy_from(std::span<const std::byte> bytes);
  void copy_to(std::span<std::byte> bytes) const;

 private:
  Permit permit_;  // Released after the buffers.
  uint64_t offset_ = 0;
  uint32_t length_ = 0;
  RecycledVector<Piece> pieces_;
};

}  // namespace gfraid
