#include "codec/transform.h"

#include <isa-l/crc.h>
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
// With sums, a slice of every buffer should still be in the core's own cache when it is summed.
constexpr size_t kSummedSliceBytes = size_t{16} << 10;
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

const std::byte* summed_buffer(const Job& job, size_t index) {
  return index < job.inputs.size() ? job.inputs[index] : job.outputs[index - job.inputs.size()];
}

void sum_slice(const Job& job, size_t offset, size_t bytes) {
  if (job.sums == nullptr) return;
  for (size_t index = 0; index < job.summed_buffers(); ++index) {
    const std::byte* buffer = summed_buffer(job, index);
    for (size_t at = offset; at < offset + bytes; at += kSummedBlockBytes) {
      job.sums[index * job.block_count() + at / kSummedBlockBytes] =
          ~crc32_iscsi(for_isal(buffer + at), kSummedBlockBytes, ~0U);
    }
  }
}

void store_products(const Job& job) {
  const size_t slice_bytes = job.sums == nullptr ? kSliceBytes : kSummedSliceBytes;
  IsalOutputs outputs;
  for (size_t offset = 0; offset < job.length_bytes; offset += slice_bytes) {
    for (size_t i = 0; i < job.outputs.size(); ++i) outputs[i] = for_isal(job.outputs[i] + offset);
    const size_t bytes = std::min(slice_bytes, job.length_bytes - offset);
    code_slice(job, offset, bytes, outputs);
    sum_slice(job, offset, bytes);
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
    if (isal_zero_detect(products.data(), rows * bytes) != 0) {
      sum_slice(job, offset, job.length_bytes - offset);
      return true;
    }
    sum_slice(job, offset, bytes);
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

uint32_t reference_crc32c(std::span<const std::byte> bytes) {
  uint32_t state = ~0U;
  for (const std::byte byte : bytes) {
    state ^= uint32_t(byte);
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ (state & 1) * 0x82f63b78;
  }
  return ~state;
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
  for (size_t i = 0; i < job.sum_count(); ++i) {
    const std::byte* buffer = summed_buffer(job, i / job.block_count());
    job.sums[i] =
        reference_crc32c({buffer + i % job.block_count() * kSummedBlockBytes, kSummedBlockBytes});
  }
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
    require(job.sums == nullptr || job.length_bytes % kSummedBlockBytes == 0,
            "a length that is a multiple of 4096, if it has sums");
  }
}

}  // namespace codec
}  // namespace gfraid
