#include "free_disk.h"

#include <cstring>

#include "complete_soon.h"

namespace gfraid::bench {

bool looks_blank(std::span<const std::byte> bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes.data(), sizeof word);
  return word == 0;
}

FreeDisk::FreeDisk(uint64_t size_bytes)
    : info_{.path = "a free member",
            .size_bytes = size_bytes,
            .sector_bytes = kSectorBytes,
            .zeroes_cheaply = true},
      labels_(kLogOffset) {}

void FreeDisk::keep(const Label& label, uint64_t stride) {
  const uint64_t data_offset = label.members.front().data_offset;
  data_ = {data_offset, data_offset + label.geometry.member_data_bytes};
  map_offset_ = label.map_offset();
  chunk_bytes_ = label.geometry.chunk_bytes;
  period_bytes_ = chunk_bytes_ * stride;
  map_.resize(data_offset - map_offset_);
  chunks_.resize(divide_up(data_.size(), period_bytes_) * chunk_bytes_);
  table_.resize(label.member_bytes() - data_.size());
}

void FreeDisk::submit(DiskRequest& request) {
  if (request.operation == DiskRequest::Operation::zero) {
    zero({request.offset, request.offset + request.length});
  }
  if (!request.parts.empty()) transfer(request);
  complete_soon(request, request.parts.empty() ? 0 : static_cast<int>(request.length));
}

std::byte* FreeDisk::find(uint64_t offset) {
  if (offset < labels_.size()) return &labels_[offset];
  if (offset < map_offset_) return nullptr;
  if (offset < data_.begin) return &map_[offset - map_offset_];
  if (offset >= data_.end) return &table_.at(offset - data_.end);
  const uint64_t period = (offset - data_.begin) / period_bytes_;
  const uint64_t within = (offset - data_.begin) % period_bytes_;
  return within < chunk_bytes_ ? &chunks_[period * chunk_bytes_ + within] : nullptr;
}

// The engine zeroes whole chunks.
void FreeDisk::zero(Range range) {
  const uint64_t first = round_up(std::max(range.begin, data_.begin) - data_.begin, period_bytes_);
  for (uint64_t at = data_.begin + first; at < std::min(range.end, data_.end);
       at += period_bytes_) {
    std::memset(find(at), 0, chunk_bytes_);
  }
}

// Each part of the engine's requests lies within one chunk, one label, the log, the map or the
// table.
void FreeDisk::transfer(const DiskRequest& request) {
  const bool reads = request.operation == DiskRequest::Operation::read;
  uint64_t offset = request.offset;
  for (const iovec& part : request.parts) {
    auto* memory = static_cast<std::byte*>(part.iov_base);
    if (std::byte* kept = find(offset)) {
      std::memcpy(reads ? memory : kept, reads ? kept : memory, part.iov_len);
    } else if (reads && !looks_blank({memory, part.iov_len})) {
      std::memset(memory, 0, part.iov_len);
    }
    offset += part.iov_len;
  }
}

}  // namespace gfraid::bench
