#include "base/uuid.h"

#include <uuid/uuid.h>

#include <cstring>

namespace gfraid {

Uuid Uuid::from_random(uint64_t high, uint64_t low) {
  Uuid uuid;
  std::memcpy(&uuid.bytes[0], &high, sizeof high);
  std::memcpy(&uuid.bytes[8], &low, sizeof low);
  uuid.bytes[6] = (uuid.bytes[6] & 0x0f) | 0x40;
  uuid.bytes[8] = (uuid.bytes[8] & 0x3f) | 0x80;
  return uuid;
}

std::optional<Uuid> Uuid::parse(std::string_view text) {
  Uuid uuid;
  if (uuid_parse(std::string(text).c_str(), uuid.bytes.data()) != 0) return std::nullopt;
  return uuid;
}

std::string Uuid::to_string() const {
  std::array<char, UUID_STR_LEN> text{};
  uuid_unparse_lower(bytes.data(), text.data());
  return text.data();
}

}  // namespace gfraid
