// Moving on-disk structures to and from bytes.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "base/check.h"

namespace gfraid {

static_assert(std::endian::native == std::endian::little, "on-disk integers are little-endian");

// No padding, so every byte that reaches a disk is a named field.
template <class T>
concept OnDisk = std::has_unique_object_representations_v<T>;

template <OnDisk T>
T load(std::span<const std::byte> bytes, size_t offset = 0) {
  GFRAID_CHECK(offset + sizeof(T) <= bytes.size());
  T value;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

template <OnDisk T>
void store(std::span<std::byte> bytes, size_t offset, const T& value) {
  GFRAID_CHECK(offset + sizeof(T) <= bytes.size());
  std::memcpy(&bytes[offset], &value, sizeof value);
}

bool is_zero(std::span<const std::byte> bytes);

// CRC-32C, as in iSCSI.
uint32_t crc32c(std::span<const std::byte> bytes);
// The CRC of two runs of bytes, one after the other, from the CRC of each. The second is whole
// blocks.
uint32_t join_crcs(uint32_t first, uint32_t second, uint64_t second_bytes);
// The same for one or more blocks.
uint32_t join_block_crcs(std::span<const uint32_t> crcs);

}  // namespace gfraid
