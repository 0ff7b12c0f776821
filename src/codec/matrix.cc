// The mathematics.
//
// Bytes are the elements of GF(2^8) with the polynomial 0x11d, in which + is XOR and g = 2
// generates all but zero. For distinct x_0, x_1, ... and y_1, y_2, ..., the Cauchy matrix
// 1 / (x_i + y_r) has no singular square submatrix, and it keeps that property if a row of ones is
// put on top, or if a row is scaled. Take x_i = g^-i, y_1 = 0 and y_r = g^(r-1), and scale each row
// so that it starts with 1:
//
//   A[0][i] = 1        A[1][i] = g^i        A[r][i] = (1 + g^(r-1)) / (g^-i + g^(r-1))
//
// Parity r is the sum over the data chunks i of A[r][i] * D[i]. Rows 0 and 1 are the P and Q of
// Linux md, and no entry depends on k or m. The x and y are distinct for k <= 257 - m. This
// extended Cauchy matrix was published by Andrea Mazzoleni for SnapRAID.
//
// Decoding. Of k known positions let K be the data and R the parities, and let E be the data that
// is not known, so that |E| = |R|. Since P_R = A[R][K] * D_K + A[R][E] * D_E, and A[R][E] is square
// and so invertible,
//
//   D_E = A[R][E]^-1 * (P_R + A[R][K] * D_K).
//
// A wanted position is G * D for some row G, a unit row or a row of A. With U = G[E] * A[R][E]^-1
// it is U * P_R + (G[K] + U * A[R][K]) * D_K. Nothing larger than 8 x 8 is ever inverted.
#include "gfraid/matrix.h"

#include <array>
#include <bitset>
#include <stdexcept>
#include <string>
#include <utility>

namespace gfraid {
namespace {

constexpr int kGroupOrder = 255;

struct Field {
  std::array<uint8_t, 2 * kGroupOrder> power{};  // Two periods: a sum of logarithms indexes it.
  std::array<uint8_t, 256> logarithm{};

  constexpr Field() {
    unsigned value = 1;
    for (int exponent = 0; exponent < kGroupOrder; ++exponent) {
      power[exponent] = power[exponent + kGroupOrder] = static_cast<uint8_t>(value);
      logarithm[value] = static_cast<uint8_t>(exponent);
      value = (value << 1) ^ (value >= 0x80 ? 0x11d : 0);
    }
  }

  constexpr uint8_t multiply(uint8_t a, uint8_t b) const {
    return a == 0 || b == 0 ? 0 : power[logarithm[a] + logarithm[b]];
  }
  constexpr uint8_t inverse(uint8_t a) const { return power[kGroupOrder - logarithm[a]]; }
};
constexpr Field kField;

constexpr auto kParityRows = [] {
  std::array<std::array<uint8_t, kMaxDataChunks>, kMaxParityChunks> rows{};
  for (int i = 0; i < kMaxDataChunks; ++i) {
    const uint8_t x = kField.inverse(kField.power[i]);
    rows[0][i] = 1;
    for (int r = 1; r < kMaxParityChunks; ++r) {
      const uint8_t y = r == 1 ? 0 : kField.power[r - 1];
      rows[r][i] = kField.multiply(1 ^ y, kField.inverse(x ^ y));
    }
  }
  return rows;
}();

int in_range(const char* what, int64_t value, int lowest, int highest) {
  if (value < lowest || value > highest) {
    throw std::invalid_argument(std::string(what) + " is " + std::to_string(value) +
                                ", but must be from " + std::to_string(lowest) + " to " +
                                std::to_string(highest));
  }
  return static_cast<int>(value);
}

void check_data_count(int k) { in_range("the number of data chunks", k, 1, kMaxDataChunks); }

using PositionSet = std::bitset<kMaxDataChunks + kMaxParityChunks>;

PositionSet distinct_positions(std::span<const int> positions, int lowest, int highest) {
  PositionSet set;
  for (const int position : positions) {
    if (set[in_range("a position", position, lowest, highest)]) {
      throw std::invalid_argument("position " + std::to_string(position) + " is named twice");
    }
    set[position] = true;
  }
  return set;
}

// The weight of data chunk `data` in `position`.
uint8_t weight(int k, int position, int data) {
  if (position < k) return position == data ? 1 : 0;
  return kParityRows[position - k][data];
}

using Vector = std::array<uint8_t, kMaxParityChunks>;
using Square = std::array<Vector, kMaxParityChunks>;

void add_multiple(Vector& sum, uint8_t factor, const Vector& term, int size) {
  for (int i = 0; i < size; ++i) sum[i] ^= kField.multiply(factor, term[i]);
}

// Gauss-Jordan elimination. No pivot is zero, because no square submatrix of A is singular.
Square invert(Square matrix, int size) {
  Square inverse{};
  for (int i = 0; i < size; ++i) inverse[i][i] = 1;
  for (int pivot = 0; pivot < size; ++pivot) {
    const uint8_t scale = kField.inverse(matrix[pivot][pivot]);
    add_multiple(matrix[pivot], scale, std::exchange(matrix[pivot], {}), size);
    add_multiple(inverse[pivot], scale, std::exchange(inverse[pivot], {}), size);
    for (int row = 0; row < size; ++row) {
      if (row == pivot) continue;
      const uint8_t factor = matrix[row][pivot];
      add_multiple(matrix[row], factor, matrix[pivot], size);
      add_multiple(inverse[row], factor, inverse[pivot], size);
    }
  }
  return inverse;
}

// Expresses any position in terms of k known ones.
class Solver {
 public:
  Solver(int k, std::span<const int> known) : k_(k), known_(known) {
    const PositionSet is_known = distinct_positions(known, 0, k + kMaxParityChunks - 1);
    for (int column = 0, found = 0; column < k; ++column) {
      if (known[column] >= k) parity_columns_[found++] = column;
      if (!is_known[column]) erased_[erasures_++] = column;
    }
    Square erased_part{};
    for (int r = 0; r < erasures_; ++r) {
      for (int e = 0; e < erasures_; ++e) erased_part[r][e] = weight(k, parity(r), erased_[e]);
    }
    inverse_ = invert(erased_part, erasures_);
  }

  // Fills the first k columns of a row.
  void solve(int position, Matrix& matrix, int row) const {
    in_range("a position", position, 0, k_ + kMaxParityChunks - 1);
    Vector u{};
    for (int e = 0; e < erasures_; ++e) {
      add_multiple(u, weight(k_, position, erased_[e]), inverse_[e], erasures_);
    }
    for (int r = 0; r < erasures_; ++r) matrix.at(row, parity_columns_[r]) = u[r];
    for (int column = 0; column < k_; ++column) {
      const int data = known_[column];
      if (data >= k_) continue;
      uint8_t sum = weight(k_, position, data);
      for (int r = 0; r < erasures_; ++r) sum ^= kField.multiply(u[r], weight(k_, parity(r), data));
      matrix.at(row, column) = sum;
    }
  }

 private:
  int parity(int index) const { return known_[parity_columns_[index]]; }

  int k_;
  std::span<const int> known_;
  int erasures_ = 0;
  std::array<int, kMaxParityChunks> erased_{};          // E, as positions.
  std::array<int, kMaxParityChunks> parity_columns_{};  // R, as indices into known_.
  Square inverse_{};
};

int count(std::span<const int> positions) {
  return in_range("the number of positions", std::ssize(positions), 1, Matrix::kMaxColumns);
}

}  // namespace

Matrix::Matrix(int rows, int columns)
    : rows_(in_range("the number of outputs", rows, 1, kMaxRows)),
      columns_(in_range("the number of inputs", columns, 1, kMaxColumns)),
      cells_(rows * columns) {}

uint8_t gf_multiply(uint8_t a, uint8_t b) { return kField.multiply(a, b); }

uint8_t gf_inverse(uint8_t a) {
  if (a == 0) throw std::invalid_argument("zero has no inverse");
  return kField.inverse(a);
}

uint8_t parity_coefficient(int parity, int data) {
  return kParityRows[in_range("the parity", parity, 0, kMaxParityChunks - 1)]
                    [in_range("the data chunk", data, 0, kMaxDataChunks - 1)];
}

Matrix encode_matrix(int k, int m) {
  check_data_count(k);
  Matrix matrix(m, k);
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < k; ++column) matrix.at(row, column) = kParityRows[row][column];
  }
  return matrix;
}

Matrix decode_matrix(int k, std::span<const int> known, std::span<const int> wanted) {
  check_data_count(k);
  in_range("the number of known positions", std::ssize(known), k, k);
  Matrix matrix(count(wanted), k);
  const Solver solver(k, known);
  for (int row = 0; row < matrix.rows(); ++row) solver.solve(wanted[row], matrix, row);
  return matrix;
}

Matrix update_matrix(int k, std::span<const int> changed, std::span<const int> parities) {
  check_data_count(k);
  distinct_positions(changed, 0, k - 1);
  distinct_positions(parities, k, k + kMaxParityChunks - 1);
  const int changes = count(changed);
  Matrix matrix(count(parities), 2 * changes + count(parities));
  for (int row = 0; row < matrix.rows(); ++row) {
    for (int i = 0; i < changes; ++i) {
      matrix.at(row, i) = matrix.at(row, changes + i) = weight(k, parities[row], changed[i]);
    }
    matrix.at(row, 2 * changes + row) = 1;
  }
  return matrix;
}

Matrix verify_matrix(int k, std::span<const int> present) {
  check_data_count(k);
  in_range("the number of present positions", std::ssize(present), k + 1, k + kMaxParityChunks);
  distinct_positions(present, 0, k + kMaxParityChunks - 1);
  Matrix matrix(count(present) - k, count(present));
  const Solver solver(k, present.first(k));
  for (int row = 0; row < matrix.rows(); ++row) {
    solver.solve(present[k + row], matrix, row);
    matrix.at(row, k + row) = 1;
  }
  return matrix;
}

}  // namespace gfraid
