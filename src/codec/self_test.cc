#include "codec/self_test.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "codec/transform.h"

namespace gfraid::codec {
namespace {

struct Shape {
  int rows;
  int columns;
  size_t length_bytes;
};

constexpr std::array<Shape, Matrix::kMaxRows> kShapes = {{
    {1, 2, 16448},
    {2, 5, 4096},
    {3, 8, 4160},
    {4, 17, 1088},
    {5, 1, 192},
    {6, 24, 576},
    {7, 11, 64},
    {8, Matrix::kMaxColumns, 128},
}};

void fill_randomly(std::span<std::byte> memory) {
  std::mt19937_64 random;
  for (size_t offset = 0; offset < memory.size(); offset += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&memory[offset], &word, sizeof word);
  }
}

}  // namespace

SelfTest::SelfTest(std::span<std::byte, kMemoryBytes> memory) : memory_(memory) {
  fill_randomly(memory);
  uint8_t coefficient = 0;
  size_t used_bytes = 0;
  cases_.reserve(kShapes.size());
  for (const Shape& shape : kShapes) {
    const auto take_buffer = [&] {
      std::byte* buffer = &memory[used_bytes];
      used_bytes += shape.length_bytes + kJobAlignmentBytes;  // A gap shows a write past the end.
      return buffer;
    };
    Matrix matrix(shape.rows, shape.columns);
    for (int row = 0; row < shape.rows; ++row) {
      for (int column = 0; column < shape.columns; ++column) matrix.at(row, column) = ++coefficient;
    }
    Case& added = cases_.emplace_back(Case{make_transform(matrix)});
    std::generate_n(std::back_inserter(added.inputs), shape.columns, take_buffer);
    std::generate_n(std::back_inserter(added.outputs), shape.rows, take_buffer);
    jobs_.push_back({added.transform.get(), added.inputs, added.outputs, shape.length_bytes});
  }
  std::ranges::for_each(jobs_, run_reference);
  expected_.assign(memory.begin(), memory.end());
  fill_randomly(memory);
}

bool SelfTest::passed() const {
  return std::memcmp(memory_.data(), expected_.data(), expected_.size()) == 0;
}

}  // namespace gfraid::codec
