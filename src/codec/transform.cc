#include "codec/transform.h"

#include <isa-l/erasure_code.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace gfraid {
namespace {

constexpr size_t kIsalTableBytesPerCell = 32;

// ISA-L makes one pass over the inputs for every six rows, and takes the length as an int. In
// slices, the second pass finds the inputs in cache.
constexpr size_t kSliceBytes = size_t{64} << 10;

// ISA-L's interface lacks const.
uint8_t* for_isal(const void* pointer) { return static_cast<uint8_t*>(const_cast<void*>(pointer)); }

uint8_t multiply_by_shifting(unsigned a, unsigned b) {
  unsigned product = 0;
  for (; b != 0; b >>= 1) {
    if ((b & 1) != 0) product ^= a;
    a = (a << 1) ^ (a >= 0x80 ? 0x11d : 0);
  }
  return static_cast<uint8_t>(product);
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "gfraid codec: a job must have %s\n", rule);
  std::abort();
}

}  // namespace

Transform::Transform(Matrix matrix)
    : matrix_(std::move(matrix)),
      isal_tables_(std::make_unique_for_overwrite<uint8_t[]>(matrix_.cells().size() *
                                                             kIsalTableBytesPerCell)) {
  ec_init_tables(matrix_.columns(), matrix_.rows(), for_isal(matrix_.cells().data()),
                 isal_tables_.get());
}

std::shared_ptr<const Transform> make_transform(const Matrix& matrix) {
  return std::make_shared<const Transform>(matrix);
}

namespace codec {

void run_with_isal(std::span<const Job> jobs) {
  std::array<uint8_t*, Matrix::kMaxColumns> inputs;
  std::array<uint8_t*, Matrix::kMaxRows> outputs;
  for (const Job& job : jobs) {
    const Matrix& matrix = job.transform->matrix();
    for (size_t offset = 0; offset < job.length_bytes; offset += kSliceBytes) {
      const auto advance = [offset](const std::byte* start) { return for_isal(start + offset); };
      std::ranges::transform(job.inputs, inputs.begin(), advance);
      std::ranges::transform(job.outputs, outputs.begin(), advance);
      ec_encode_data(static_cast<int>(std::min(kSliceBytes, job.length_bytes - offset)),
                     matrix.columns(), matrix.rows(), job.transform->isal_tables(), inputs.data(),
                     outputs.data());
    }
  }
}

void run_reference(const Job& job) {
  const Matrix& matrix = job.transform->matrix();
  for (int row = 0; row < matrix.rows(); ++row) {
    std::byte* output = job.outputs[row];
    std::fill_n(output, job.length_bytes, std::byte{0});
    for (int column = 0; column < matrix.columns(); ++column) {
      std::array<std::byte, 256> products;
      for (unsigned value = 0; value < products.size(); ++value) {
        products[value] = std::byte{multiply_by_shifting(value, matrix.at(row, column))};
      }
      const std::byte* input = job.inputs[column];
      for (size_t i = 0; i < job.length_bytes; ++i) output[i] ^= products[size_t(input[i])];
    }
  }
}

void check_jobs(std::span<const Job> jobs) {
  for (const Job& job : jobs) {
    require(job.transform != nullptr, "a transform");
    const Matrix& matrix = job.transform->matrix();
    require(std::ssize(job.inputs) == matrix.columns(), "one input for each column");
    require(std::ssize(job.outputs) == matrix.rows(), "one output for each row");
    uintptr_t bits = job.length_bytes;
    for (const std::byte* input : job.inputs) bits |= reinterpret_cast<uintptr_t>(input);
    for (const std::byte* output : job.outputs) bits |= reinterpret_cast<uintptr_t>(output);
    require(bits % kJobAlignmentBytes == 0, "pointers and a length that are multiples of 64");
  }
}

}  // namespace codec
}  // namespace gfraid
