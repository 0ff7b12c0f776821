#include "disk/disk_io.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>

#include "base/check.h"
#include "base/units.h"

namespace gfraid {
namespace {

constexpr uint64_t kMaxMergedBytes = kMiB;

}  // namespace

Blocks::Blocks(size_t bytes)
    : memory_(static_cast<std::byte*>(std::aligned_alloc(kBlockBytes, bytes)), std::free),
      size_(bytes) {
  GFRAID_CHECK(memory_ != nullptr && bytes % kBlockBytes == 0);
  std::memset(memory_.get(), 0, bytes);
}

Blocks::Blocks(std::span<const std::byte> contents) : Blocks(contents.size()) {
  std::memcpy(memory_.get(), contents.data(), contents.size());
}

Blocks Blocks::zeros(size_t bytes) {
  static const Blocks kZeros(kZeroWriteBytes);
  GFRAID_CHECK(bytes <= kZeroWriteBytes && bytes % kBlockBytes == 0);
  Blocks part = kZeros;
  part.size_ = bytes;
  return part;
}

DiskIo::DiskIo(Operation operation, uint64_t offset, Blocks blocks)
    : DiskIo(operation, offset, blocks.bytes().size()) {
  parts_.push_back({blocks.bytes().data(), length_});
  blocks_ = std::move(blocks);
}

DiskIo::DiskIo(Operation operation, uint64_t offset, const Buffer& buffer, Range bytes)
    : DiskIo(operation, offset) {
  append(buffer, bytes);
}

void DiskIo::append(const Buffer& buffer, Range bytes) {
  GFRAID_CHECK(bytes.end <= buffer.size() && parts_.size() < kMaxParts);
  pins_.push_back(buffer.pin());
  parts_.push_back({buffer.data() + bytes.begin, bytes.size()});
  length_ += bytes.size();
}

bool DiskIo::absorb(DiskIo& next) {
  if (!may_merge || !next.may_merge) return false;
  const bool is_plain = operation_ == Operation::read || operation_ == Operation::write;
  if (offset_ + length_ != next.offset_ || !is_plain || next.operation_ != operation_ ||
      next.patience != patience || length_ + next.length_ > kMaxMergedBytes || pins_.empty() ||
      !next.blocks_.bytes().empty()) {
    return false;
  }
  parts_.insert(parts_.end(), next.parts_.begin(), next.parts_.end());
  std::ranges::move(next.pins_, std::back_inserter(pins_));
  length_ += next.length_;
  return true;
}

void DiskIo::skip(size_t bytes) {
  GFRAID_CHECK(bytes < length_);
  offset_ += bytes;
  length_ -= bytes;
  while (bytes >= parts_.front().iov_len) {
    bytes -= parts_.front().iov_len;
    parts_.erase(parts_.begin());
  }
  parts_.front() = {static_cast<std::byte*>(parts_.front().iov_base) + bytes,
                    parts_.front().iov_len - bytes};
}

}  // namespace gfraid
