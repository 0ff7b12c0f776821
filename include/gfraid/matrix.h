// gfraid's Reed-Solomon code, as matrices over GF(2^8).
//
// A stripe has k data chunks and m parity chunks. Its *positions* are numbered 0 to k-1 for the
// data and k to k+m-1 for the parities. Encoding, updating, decoding and verifying are each one
// matrix, which <gfraid/codec.h> applies to buffers.
//
// Every function here is pure, and throws std::invalid_argument for arguments out of range.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gfraid {

inline constexpr int kMaxDataChunks = 64;
inline constexpr int kMaxParityChunks = 8;

// Output r is the sum over the inputs c of at(r, c) times input c.
class Matrix {
 public:
  static constexpr int kMaxRows = kMaxParityChunks;
  static constexpr int kMaxColumns = 2 * kMaxDataChunks + kMaxParityChunks;

  // All zeros.
  Matrix(int rows, int columns);

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  uint8_t& at(int row, int column) { return cells_[row * columns_ + column]; }
  uint8_t at(int row, int column) const { return cells_[row * columns_ + column]; }
  // Row after row.
  std::span<const uint8_t> cells() const { return cells_; }

  bool operator==(const Matrix&) const = default;

 private:
  int rows_;
  int columns_;
  std::vector<uint8_t> cells_;
};

uint8_t gf_multiply(uint8_t a, uint8_t b);
// `a` must not be zero.
uint8_t gf_inverse(uint8_t a);

// The weight of data chunk `data` in parity `parity`, both counted from 0. It depends on neither
// k nor m.
uint8_t parity_coefficient(int parity, int data);

// Inputs: the k data chunks. Outputs: the m parities.
Matrix encode_matrix(int k, int m);

// Inputs: the k distinct positions `known`, in that order. Outputs: the positions `wanted`, data
// or parity.
Matrix decode_matrix(int k, std::span<const int> known, std::span<const int> wanted);

// Inputs: the old contents of the data positions `changed`, then their new contents, then the old
// contents of the parity positions `parities`. Outputs: the new contents of `parities`.
Matrix update_matrix(int k, std::span<const int> changed, std::span<const int> parities);

// Inputs: the distinct positions `present`, more than k of them. Outputs: one for each input after
// the first k, which is all zeros if that input agrees with the first k.
Matrix verify_matrix(int k, std::span<const int> present);

}  // namespace gfraid
