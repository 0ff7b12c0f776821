#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace gfraid::fuzz {

// A fuzzer's bytes, read as a series of choices. Past their end every choice is 0.
class Input {
 public:
  explicit Input(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  uint8_t byte();
  // `limit` is at most 65536.
  size_t below(size_t limit);
  bool one_in(size_t odds) { return below(odds) == odds - 1; }
  // Any value, but most often a small one, a count of blocks, or one near a power of two.
  uint64_t number();
  std::string text(size_t most_bytes);
  std::string rest();

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }

 private:
  std::span<const uint8_t> bytes_;
};

// A change to one aligned field of an on-disk structure. A field of 16 bytes, such as a UUID, gets
// the value twice.
class FieldEdit {
 public:
  // The field lies within the first `extent` bytes.
  FieldEdit(Input& input, size_t extent);

  void apply(std::span<std::byte> bytes) const;

 private:
  size_t width_;
  size_t offset_;
  bool adds_;
  uint64_t value_;
};

}  // namespace gfraid::fuzz
