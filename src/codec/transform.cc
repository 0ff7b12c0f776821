#include "codec/transform.h"

#include <isa-l/erasure_code.h>
#include <isa-l/mem_routines.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

namespace gfraid {
namespace {

constexpr size_t kIsalTableBytesPerCell = 32;

// ISA-L makes one pass over the inputs for every six rows, and takes the length as an int. In
// slices, the second pass finds the inputs in cache.
constexpr size_t kSliceBytes = size_t{64} << 10;
// A verdict's products go to a scratch buffer, which this keeps small enough to stay in cache.
constexpr size_t kVerdictSliceBytes = size_t{4} << 10;

// ISA-L's interface lacks const.
uint8_t* for_isal(const void* pointer) { return static_cast<uint8_t*>(const_cast<void*>(pointer)); }

using IsalOutputs = std::array<uint8_t*, Matrix::kMaxRows>;

void code_slice(const Job& job, size_t offset, size_t bytes, IsalOutputs& outputs) {
  std::array<uint8_t*, Matrix::kMaxColumns> inputs;
  for (size_t i = 0; i < job.inputs.size(); ++i) inputs[i] = for_isal(job.inputs[i] + offset);
  const Matrix& matrix = job.transform->matrix();
  ec_encode_data(static_cast<int>(bytes), matrix.columns(), matrix.rows(),
                 job.transform->isal_tables(), inputs.data(), outputs.data());
}

void store_products(const Job& job) {
  IsalOutputs outputs;
  for (size_t offset = 0; offset < job.length_bytes; offset += kSliceBytes) {
    for (size_t i = 0; i < job.outputs.size(); ++i) outputs[i] = for_isal(job.outputs[i] + offset);
    code_slice(job, offset, std::min(kSliceBytes, job.length_bytes - offset), outputs);
  }
}

bool has_nonzero_product(const Job& job) {
  alignas(kJobAlignmentBytes) std::array<uint8_t, Matrix::kMaxRows * kVerdictSliceBytes> products;
  const size_t rows = job.transform->matrix().rows();
  IsalOutputs outputs;
  for (size_t offset = 0; offset < job.length_bytes; offset += kVerdictSliceBytes) {
    const size_t bytes = std::min(kVerdictSliceBytes, job.length_bytes - offset);
    for (size_t row = 0; row < rows; ++row) outputs[row] = &products[row * bytes];
    code_slice(job, offset, bytes, outputs);
    if (isal_zero_detect(products.data(), rows * bytes) != 0) return true;
  }
  return false;
}

uint8_t multiply_by_shifting(unsigned a, unsigned b) {
  unsigned product = 0;
  for (; b != 0; b >>= 1) {
    if ((b & 1) != 0) product ^= a;
    a = (a << 1) ^ (a >= 0x80 ? 0x11d : 0);
  }
  return static_cast<uint8_t>(product);
}

std::vector<std::byte> reference_product(const Job& job, int row) {
  const Matrix& matrix = job.transform->matrix();
  std::vector<std::byte> sum(job.length_bytes);
  for (int column = 0; column < matrix.columns(); ++column) {
    std::array<std::byte, 256> products;
    for (unsigned value = 0; value < products.size(); ++value) {
      products[value] = std::byte{multiply_by_shifting(value, matrix.at(row, column))};
    }
    const std::byte* input = job.inputs[column];
    for (size_t i = 0; i < sum.size(); ++i) sum[i] ^= products[size_t(input[i])];
  }
  return sum;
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

size_t Job::output_count() const {
  return output == Output::verdict ? 1 : transform->matrix().rows();
}

namespace codec {

void run_with_isal(std::span<const Job> jobs) {
  for (const Job& job : jobs) {
    if (job.output == Output::verdict) {
      *job.outputs[0] = std::byte{has_nonzero_product(job)};
    } else {
      store_products(job);
    }
  }
}

void run_reference(const Job& job) {
  bool has_nonzero = false;
  for (int row = 0; row < job.transform->matrix().rows(); ++row) {
    const std::vector<std::byte> product = reference_product(job, row);
    has_nonzero |= std::ranges::count(product, std::byte{0}) != std::ssize(product);
    if (job.output == Output::products) std::ranges::copy(product, job.outputs[row]);
  }
  if (job.output == Output::verdict) *job.outputs[0] = std::byte{has_nonzero};
}

void check_jobs(std::span<const Job> jobs) {
  for (const Job& job : jobs) {
    require(job.transform != nullptr, "a transform");
    const Matrix& matrix = job.transform->matrix();
    require(std::ssize(job.inputs) == matrix.columns(), "one input for each column");
    require(job.outputs.size() == job.output_count(),
            "one output for each row, or one for a verdict");
    uintptr_t bits = job.length_bytes;
    for (const std::byte* input : job.inputs) bits |= reinterpret_cast<uintptr_t>(input);
    for (const std::byte* output : job.outputs) bits |= reinterpret_cast<uintptr_t>(output);
    require(bits % kJobAlignmentBytes == 0, "pointers and a length that are multiples of 64");
  }
}

}  // namespace codec
}  // namespace gfraid
