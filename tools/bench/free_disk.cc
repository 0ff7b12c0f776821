#include "free_disk.h"

#include <cstring>

#include "complete_soon.h"
#include "format/label.h"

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

void FreeDisk::keep(Range data, uint64_t table_bytes, uint64_t chunk_bytes, uint64_t stride) {
  data_ = data;
  table_.resize(table_bytes);
  chunk_bytes_ = chunk_bytes;
  period_bytes_ = chunk_bytes * stride;
  chunks_.resize(divide_up(data.size(), period_bytes_) * chunk_bytes);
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
  if (offset < data_.begin) return nullptr;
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

// Each part of the engine's requests lies within one chunk, one label, the log or the table.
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
