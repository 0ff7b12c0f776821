#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gfraid {

struct Uuid {
  std::array<uint8_t, 16> bytes{};

  // A version 4 UUID from 128 random bits.
  static Uuid from_random(uint64_t high, uint64_t low);
  static std::optional<Uuid> parse(std::string_view text);
  // In the form that blkid prints.
  std::string to_string() const;

  auto operator<=>(const Uuid&) const = default;
};

}  // namespace gfraid
