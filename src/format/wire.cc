#include "format/wire.h"

#include <isa-l/crc.h>
#include <isa-l/mem_routines.h>

#include <array>

#include "base/units.h"

namespace gfraid {
namespace {

// What a block of zeros makes of each value of each byte of a CRC. That is linear, so the four
// bytes' results add up.
using BlockShift = std::array<std::array<uint32_t, 256>, sizeof(uint32_t)>;

BlockShift make_block_shift() {
  std::array<unsigned char, kBlockBytes> zeros{};
  BlockShift shift{};
  for (size_t byte = 0; byte < shift.size(); ++byte) {
    for (uint32_t value = 0; value < shift[byte].size(); ++value) {
      shift[byte][value] = crc32_iscsi(zeros.data(), zeros.size(), value << 8 * byte);
    }
  }
  return shift;
}

}  // namespace

bool is_zero(std::span<const std::byte> bytes) {
  return isal_zero_detect(const_cast<std::byte*>(bytes.data()), bytes.size()) == 0;
}

uint32_t crc32c(std::span<const std::byte> bytes) {
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  return ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
}

uint32_t join_crcs(uint32_t first, uint32_t second, uint64_t second_bytes) {
  static const BlockShift shift = make_block_shift();
  for (uint64_t blocks = second_bytes / kBlockBytes; blocks > 0; --blocks) {
    first = shift[0][first & 0xff] ^ shift[1][first >> 8 & 0xff] ^ shift[2][first >> 16 & 0xff] ^
            shift[3][first >> 24];
  }
  return first ^ second;
}

uint32_t join_block_crcs(std::span<const uint32_t> crcs) {
  uint32_t joined = crcs.front();
  for (const uint32_t next : crcs.subspan(1)) joined = join_crcs(joined, next, kBlockBytes);
  return joined;
}

}  // namespace gfraid
