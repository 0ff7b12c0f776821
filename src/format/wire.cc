#include "format/wire.h"

#include <isa-l/crc.h>
#include <isa-l/mem_routines.h>

namespace gfraid {

bool is_zero(std::span<const std::byte> bytes) {
  return isal_zero_detect(const_cast<std::byte*>(bytes.data()), bytes.size()) == 0;
}

uint32_t crc32c(std::span<const std::byte> bytes) {
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  return ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
}

}  // namespace gfraid
