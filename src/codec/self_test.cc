#include "codec/self_test.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <utility>

#include "codec/transform.h"

namespace gfraid::codec {
namespace {

struct Shape {
  int rows;
  int columns;
  size_t length_bytes;
  bool with_sums = false;
};

constexpr std::array<Shape, Matrix::kMaxRows + 2> kShapes = {{
    {1, 2, 16448},
    {2, 5, 4096},
    {3, 8, 4160},
    {4, 17, 1088},
    {3, 9, 8192, true},
    {5, 1, 192},
    {1, 2, 4096, true},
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
  for (const Shape& shape : kShapes) {
    Matrix matrix(shape.rows, shape.columns);
    for (int row = 0; row < shape.rows; ++row) {
      for (int column = 0; column < shape.columns; ++column) matrix.at(row, column) = ++coefficient;
    }
    std::vector<const std::byte*> inputs(shape.columns);
    std::ranges::generate(inputs, [&] { return take_buffer(shape.length_bytes); });
    add_job(matrix, inputs, shape.length_bytes, Output::products, shape.with_sums);

    // Two verdicts: one where all products are zero, and one where only the last row's is not.
    Matrix sparse(shape.rows, shape.columns);
    add_job(sparse, inputs, shape.length_bytes, Output::verdict, shape.with_sums);
    sparse.at(shape.rows - 1, shape.columns - 1) = 1;
    add_job(sparse, inputs, shape.length_bytes, Output::verdict, shape.with_sums);
  }
  std::ranges::for_each(jobs_, run_reference);
  expected_.assign(memory.begin(), memory.end());
  fill_randomly(memory);
}

// Leaves a gap after the buffer, so that passed() notices a write past its end.
std::byte* SelfTest::take_buffer(size_t bytes) {
  const size_t lines = (bytes + kJobAlignmentBytes - 1) / kJobAlignmentBytes + 1;
  return &memory_[std::exchange(used_bytes_, used_bytes_ + lines * kJobAlignmentBytes)];
}

void SelfTest::add_job(const Matrix& matrix, std::vector<const std::byte*> inputs,
                       size_t length_bytes, Output output, bool with_sums) {
  Case& added = cases_.emplace_back(Case{make_transform(matrix), std::move(inputs)});
  Job job{added.transform.get(), added.inputs, {}, length_bytes, output};
  added.outputs.resize(job.output_count());
  std::ranges::generate(added.outputs, [&] { return take_buffer(job.output_bytes()); });
  job.outputs = added.outputs;
  if (with_sums) {
    const size_t bytes = job.summed_buffers() * job.block_count() * sizeof(uint32_t);
    job.sums = reinterpret_cast<uint32_t*>(take_buffer(bytes));
  }
  jobs_.push_back(job);
}

bool SelfTest::passed() const {
  return std::memcmp(memory_.data(), expected_.data(), expected_.size()) == 0;
}

}  // namespace gfraid::codec
