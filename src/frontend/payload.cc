#include "frontend/payload.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/units.h"

namespace gfraid {

size_t Payload::buffers_needed(const BufferPool& pool, uint64_t offset, uint32_t length) {
  return divide_up(offset + length, pool.buffer_bytes()) - offset / pool.buffer_bytes();
}

Payload::Payload(BufferPool& pool, Permit permit, uint64_t offset, uint32_t length)
    : permit_(std::move(permit)), offset_(offset), length_(length) {
  pieces_.reserve(buffers_needed(pool, offset, length));
  while (length > 0) {
    const auto start = static_cast<uint32_t>(offset % pool.buffer_bytes());
    const uint32_t count = std::min(length, pool.buffer_bytes() - start);
    pieces_.push_back({pool.take(), offset, start, count});
    offset += count;
    length -= count;
  }
}

Payload& Payload::operator=(Payload other) noexcept {
  std::swap(permit_, other.permit_);
  std::swap(pieces_, other.pieces_);
  offset_ = other.offset_;
  length_ = other.length_;
  return *this;
}

void Payload::truncate(uint32_t length) {
  GFRAID_CHECK(length > 0 && length <= length_);
  length_ = length;
  const uint64_t end = offset_ + length;
  while (pieces_.back().volume_offset >= end) pieces_.pop_back();
  pieces_.back().length = static_cast<uint32_t>(end - pieces_.back().volume_offset);
}

void Payload::copy_from(std::span<const std::byte> bytes) {
  GFRAID_CHECK(bytes.size() == length_);
  for (const Piece& piece : pieces_) {
    std::memcpy(piece.bytes().data(), &bytes[piece.volume_offset - offset_], piece.length);
  }
}

void Payload::copy_to(std::span<std::byte> bytes) const {
  GFRAID_CHECK(bytes.size() == length_);
  for (const Piece& piece : pieces_) {
    std::memcpy(&bytes[piece.volume_offset - offset_], piece.bytes().data(), piece.length);
  }
}

}  // namespace gfraid
