#include "contents.h"

#include <cstring>
#include <random>

namespace gfraid::bench {
namespace {

constexpr uint64_t kSamples = 32;
// A prime number of blocks, so that no two chunks of a stripe are alike.
constexpr uint64_t kPeriodBytes = uint64_t{4093} * kBlockBytes;
constexpr uint64_t kEditionShiftBytes = 64;

}  // namespace

void fill_randomly(std::span<std::byte> bytes) {
  std::mt19937_64 random;
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[offset], &word, sizeof word);
  }
}

// The stride is odd, so that the samples fall to every shard.
Contents::Contents(const Geometry& geometry)
    : size_bytes_(geometry.size_bytes()),
      stripe_bytes_(geometry.stripe_bytes()),
      stride_(size_bytes_ / stripe_bytes_ / kSamples | 1),
      editions_(samples().size() * stripe_bytes_ / kBlockBytes) {}

std::vector<Range> Contents::samples() const {
  std::vector<Range> ranges;
  for (uint64_t at = 0; at < size_bytes_; at += stride_ * stripe_bytes_) {
    ranges.push_back({at, at + stripe_bytes_});
  }
  return ranges;
}

std::span<const std::byte> Contents::bytes(uint64_t offset, size_t length, Edition edition) {
  static const std::vector<std::byte> table = [] {
    std::vector<std::byte> random(2 * kPeriodBytes);
    fill_randomly(std::span(random).first(kPeriodBytes));
    std::memcpy(&random[kPeriodBytes], random.data(), kPeriodBytes);
    return random;
  }();
  const uint64_t shift = edition == Edition::second ? kEditionShiftBytes : 0;
  return std::span(table).subspan((offset + shift) % kPeriodBytes, length);
}

void Contents::note_rewritten(Range range) {
  for (uint64_t at = range.begin; at < range.end;) {
    const uint64_t end = std::min(range.end, round_up(at + 1, stripe_bytes_));
    if (!is_sampled(at)) at = end;
    for (; at < end; at += kBlockBytes) editions_[index_of(at)] = Edition::second;
  }
}

bool Contents::matches(uint64_t offset, std::span<const std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size(); done += kBlockBytes) {
    const uint64_t at = offset + done;
    if (!is_sampled(at)) continue;
    const std::byte* right = Contents::bytes(at, kBlockBytes, editions_[index_of(at)]).data();
    if (std::memcmp(&bytes[done], right, kBlockBytes) != 0) return false;
  }
  return true;
}

size_t Contents::index_of(uint64_t sampled_offset) const {
  const uint64_t sample = sampled_offset / stripe_bytes_ / stride_;
  return (sample * stripe_bytes_ + sampled_offset % stripe_bytes_) / kBlockBytes;
}

}  // namespace gfraid::bench
