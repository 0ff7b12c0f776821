// With H the verify matrix, damage e gives the syndrome H e. Each byte offset in a row has its own
// syndrome vector, and all of these lie in the space spanned by the damaged positions' columns of
// H. For example, if only position 3 is wrong, every syndrome vector is a multiple of column 3.
//
// With s syndromes any s columns are independent. So t positions explain the damage if and only if
// their columns and the syndrome vectors together span only t dimensions. The search adds one
// column at a time, and abandons a branch as soon as the span exceeds t dimensions.
#include "stripe/locate.h"

#include <array>

#include "gfraid/matrix.h"

namespace gfraid {
namespace {

using Vector = std::array<uint8_t, kMaxParityChunks>;

// A subspace of GF(2^8)^8, as a basis in echelon form.
class Span {
 public:
  size_t dimension() const { return dimension_; }

  void add(Vector vector) {
    for (size_t lead = 0; lead < vector.size(); ++lead) {
      const uint8_t factor = vector[lead];
      if (factor == 0) continue;
      Vector& basis = basis_[lead];
      if (basis[lead] == 0) {
        const uint8_t inverse = gf_inverse(factor);
        for (size_t i = lead; i < vector.size(); ++i) basis[i] = gf_multiply(vector[i], inverse);
        ++dimension_;
        return;
      }
      for (size_t i = lead; i < vector.size(); ++i) vector[i] ^= gf_multiply(factor, basis[i]);
    }
  }

 private:
  // Entry i is all zeros, or has its leading 1 at coordinate i.
  std::array<Vector, kMaxParityChunks> basis_{};
  size_t dimension_ = 0;
};

// Extends `chosen` to `count` columns, picked from `first` on, such that they and `span` together
// have at most `count` dimensions. Returns false if that is impossible.
bool choose_columns(const Matrix& checks, const Span& span, int first, size_t count,
                    std::vector<int>& chosen) {
  if (span.dimension() > count) return false;
  if (chosen.size() == count) return true;
  for (int column = first; column < checks.columns(); ++column) {
    Vector vector{};
    for (int row = 0; row < checks.rows(); ++row) vector[row] = checks.at(row, column);
    Span wider = span;
    wider.add(vector);
    chosen.push_back(column);
    if (choose_columns(checks, wider, column + 1, count, chosen)) return true;
    chosen.pop_back();
  }
  return false;
}

// With `only_changes`, ignores any damage that is the same in every byte of a block.
std::optional<std::vector<int>> locate(int k, std::span<const int> present,
                                       const std::vector<std::span<const std::byte>>& syndromes,
                                       bool only_changes) {
  const size_t most = syndromes.size() / 2;
  Span span;
  for (size_t at = 0; at < syndromes.front().size() && span.dimension() <= most; ++at) {
    Vector vector{};
    for (size_t i = 0; i < syndromes.size(); ++i) {
      vector[i] = static_cast<uint8_t>(only_changes ? syndromes[i][at] ^ syndromes[i][0]
                                                    : syndromes[i][at]);
    }
    span.add(vector);
  }

  const Matrix checks = verify_matrix(k, present);
  for (size_t count = span.dimension(); count <= most; ++count) {
    std::vector<int> chosen;
    if (!choose_columns(checks, span, 0, count, chosen)) continue;
    for (int& column : chosen) column = present[column];
    return chosen;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<int>> locate_damage(
    int k, std::span<const int> present, const std::vector<std::span<const std::byte>>& syndromes) {
  return locate(k, present, syndromes, false);
}

bool is_any_off_by_a_constant(int k, std::span<const int> present,
                              const std::vector<std::span<const std::byte>>& syndromes,
                              size_t culprits) {
  const std::optional<std::vector<int>> others = locate(k, present, syndromes, true);
  return others && others->size() < culprits;
}

}  // namespace gfraid
