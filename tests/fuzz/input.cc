#include "fuzz/input.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/units.h"

namespace gfraid::fuzz {

uint8_t Input::byte() { return empty() ? 0 : std::exchange(bytes_, bytes_.subspan(1)).front(); }

size_t Input::below(size_t limit) {
  const size_t low = byte();
  return (limit <= 256 ? low : low + size_t{256} * byte()) % limit;
}

uint64_t Input::number() {
  switch (below(6)) {
    case 0:
      return below(8);
    case 1:
      return below(8) - 4;
    case 2:
      return uint64_t{byte()} * kBlockBytes;
    case 3:
      return uint64_t{1} << below(64);
    case 4: {
      const uint64_t power = uint64_t{1} << pick({7, 8, 12, 16, 31, 32, 55, 56, 61, 62, 63});
      return power + below(8) - 4;
    }
    default:
      uint64_t value = 0;
      for (int shift = 0; shift < 64; shift += 8) value |= uint64_t{byte()} << shift;
      return value;
  }
}

std::string Input::text(size_t most_bytes) {
  const size_t wanted = below(most_bytes + 1);
  std::string result(std::min(wanted, bytes_.size()), 0);
  for (char& letter : result) letter = static_cast<char>(byte());
  return result;
}

std::string Input::rest() {
  const std::span<const uint8_t> all = std::exchange(bytes_, {});
  return {all.begin(), all.end()};
}

FieldEdit::FieldEdit(Input& input, size_t extent)
    : width_(input.pick<size_t>({8, 4, 8, 4, 2, 1, 16})),
      offset_(input.below(extent / std::min<size_t>(width_, 8) - 1) * std::min<size_t>(width_, 8)),
      adds_(input.one_in(3)),
      value_(input.number()) {}

void FieldEdit::apply(std::span<std::byte> bytes) const {
  const size_t word = std::min(width_, sizeof value_);
  for (size_t at = offset_; at < offset_ + width_; at += word) {
    uint64_t value = 0;
    if (adds_) std::memcpy(&value, &bytes[at], word);
    value += value_;
    std::memcpy(&bytes[at], &value, word);
  }
}

}  // namespace gfraid::fuzz
