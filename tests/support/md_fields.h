// An md superblock as the kernel sees it, kept apart from the product's code so as to check that.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "format/wire.h"

namespace gfraid::md_fields {

inline constexpr size_t kFeaturesAt = 8;
inline constexpr size_t kSizeAt = 80;
inline constexpr size_t kBitmapOffsetAt = 96;
inline constexpr size_t kDataOffsetAt = 128;
inline constexpr size_t kOwnOffsetAt = 144;
inline constexpr size_t kNumberAt = 160;
inline constexpr size_t kMemberUuidAt = 168;
inline constexpr size_t kUpdateTimeAt = 192;
inline constexpr size_t kEventsAt = 200;
inline constexpr size_t kResyncOffsetAt = 208;
inline constexpr size_t kChecksumAt = 216;
inline constexpr size_t kRoleCountAt = 220;
inline constexpr size_t kLogicalBlockSizeAt = 224;
inline constexpr size_t kRolesAt = 256;

// What md does whenever it writes one: the time loses gfraid's signature, and the checksum is
// right.
inline void seal(std::span<std::byte> block) {
  constexpr uint64_t kSecondsMask = (uint64_t{1} << 40) - 1;
  store(block, kUpdateTimeAt, load<uint64_t>(block, kUpdateTimeAt) & kSecondsMask);
  store(block, kChecksumAt, uint32_t{0});
  const size_t length =
      std::min(kRolesAt + size_t{2} * load<uint32_t>(block, kRoleCountAt), block.size());
  uint64_t sum = 0;
  for (size_t at = 0; at < length; at += 4) {
    sum += length - at == 2 ? load<uint16_t>(block, at) : load<uint32_t>(block, at);
  }
  store(block, kChecksumAt, static_cast<uint32_t>(sum + (sum >> 32)));
}

}  // namespace gfraid::md_fields
