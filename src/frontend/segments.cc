#include "frontend/segments.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "base/check.h"

namespace gfraid {

void Segments::clear() {
  segments_.clear();
  first_ = 0;
}

void Segments::append(std::span<const std::byte> bytes) {
  if (!bytes.empty()) segments_.push_back({const_cast<std::byte*>(bytes.data()), bytes.size()});
}

void Segments::append(const Payload& payload) {
  for (const Payload::Piece& piece : payload.pieces()) append(piece.bytes());
}

std::span<iovec> Segments::next() {
  return std::span(segments_).subspan(first_, std::min<size_t>(segments_.size() - first_, IOV_MAX));
}

void Segments::advance(size_t bytes) {
  while (bytes > 0) bytes -= take_up_to(bytes).size();
}

void Segments::fill_from(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::span<std::byte> part = take_up_to(bytes.size());
    std::memcpy(part.data(), bytes.data(), part.size());
    bytes = bytes.subspan(part.size());
  }
}

void Segments::drain_into(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const std::span<std::byte> part = take_up_to(bytes.size());
    std::memcpy(bytes.data(), part.data(), part.size());
    bytes = bytes.subspan(part.size());
  }
}

std::span<std::byte> Segments::take_up_to(size_t bytes) {
  GFRAID_CHECK(!empty());
  iovec& front = segments_[first_];
  const std::span part(static_cast<std::byte*>(front.iov_base), std::min(bytes, front.iov_len));
  front = {part.data() + part.size(), front.iov_len - part.size()};
  if (front.iov_len == 0) ++first_;
  return part;
}

}  // namespace gfraid
