#include "gfraid/matrix.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

namespace gfraid {
namespace {

using Bytes = std::vector<uint8_t>;
using Positions = std::vector<int>;

Bytes times(const Matrix& matrix, const Bytes& inputs) {
  Bytes outputs(matrix.rows());
  for (int row = 0; row < matrix.rows(); ++row) {
    for (int column = 0; column < matrix.columns(); ++column) {
      outputs[row] ^= gf_multiply(matrix.at(row, column), inputs.at(column));
    }
  }
  return outputs;
}

Bytes joined(Bytes first, const Bytes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Bytes pick(const Bytes& stripe, const Positions& positions) {
  Bytes picked;
  for (const int position : positions) picked.push_back(stripe.at(position));
  return picked;
}

class MatrixTest : public testing::Test {
 protected:
  int draw(int lowest, int highest) {
    return std::uniform_int_distribution(lowest, highest)(random_);
  }

  // One byte of each position.
  Bytes random_stripe(int k, int m) {
    Bytes data(k);
    for (uint8_t& byte : data) byte = static_cast<uint8_t>(random_());
    return joined(data, times(encode_matrix(k, m), data));
  }

  // `count` distinct positions from `first` to `first + range - 1`, in any order.
  Positions random_positions(int first, int range, int count) {
    Positions positions(range);
    std::iota(positions.begin(), positions.end(), first);
    std::ranges::shuffle(positions, random_);
    positions.resize(count);
    return positions;
  }

  std::mt19937 random_;
};

TEST_F(MatrixTest, FieldIsThatOfLinuxMd) {
  EXPECT_EQ(gf_multiply(0x80, 2), 0x1d);
  for (int a = 1; a < 256; ++a) {
    const auto byte = static_cast<uint8_t>(a);
    EXPECT_EQ(gf_multiply(byte, gf_inverse(byte)), 1);
    EXPECT_EQ(gf_multiply(byte, 0), 0);
  }
}

// These bytes are part of the format on disk.
TEST_F(MatrixTest, CoefficientsNeverChange) {
  const Bytes expected = {
      0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01, 0x01,  //
      0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80,  //
      0x01, 0xf5, 0xd2, 0xc4, 0x9a, 0x71, 0xf1, 0x7f,  //
      0x01, 0xbb, 0xa6, 0xd7, 0xc7, 0x07, 0xce, 0x82,  //
      0x01, 0x97, 0x7f, 0x9c, 0x7c, 0x18, 0xbd, 0xa2,  //
      0x01, 0x2b, 0x3f, 0xcf, 0x73, 0x2c, 0xd6, 0xed,  //
      0x01, 0xe0, 0x18, 0xc8, 0xea, 0xec, 0x39, 0x2d,  //
      0x01, 0xfd, 0x1b, 0x89, 0xf1, 0x53, 0x5e, 0x86,
  };
  const Matrix matrix = encode_matrix(8, 8);
  EXPECT_EQ(Bytes(matrix.cells().begin(), matrix.cells().end()), expected);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(parity_coefficient(i / 8, i % 8), expected[i]);
}

TEST_F(MatrixTest, AnyKPositionsGiveAnyOther) {
  for (int round = 0; round < 2000; ++round) {
    const int k = draw(1, kMaxDataChunks);
    const int m = draw(1, kMaxParityChunks);
    const Bytes stripe = random_stripe(k, m);
    const Positions known = random_positions(0, k + m, k);
    const Positions wanted = random_positions(0, k + m, draw(1, m));
    ASSERT_EQ(times(decode_matrix(k, known, wanted), pick(stripe, known)), pick(stripe, wanted));
  }
}

TEST_F(MatrixTest, UpdateGivesTheParityOfTheNewData) {
  for (int round = 0; round < 500; ++round) {
    const int k = draw(1, kMaxDataChunks);
    const int m = draw(1, kMaxParityChunks);
    const Bytes before = random_stripe(k, m);
    const Positions changed = random_positions(0, k, draw(1, k));
    const Positions parities = random_positions(k, m, draw(1, m));
    Bytes data(before.begin(), before.begin() + k);
    for (const int position : changed) data[position] = static_cast<uint8_t>(random_());
    const Bytes after = joined(data, times(encode_matrix(k, m), data));

    const Bytes inputs =
        joined(joined(pick(before, changed), pick(after, changed)), pick(before, parities));
    ASSERT_EQ(times(update_matrix(k, changed, parities), inputs), pick(after, parities));
  }
}

TEST_F(MatrixTest, VerifyIsZeroOnlyForAWholeStripe) {
  for (int round = 0; round < 500; ++round) {
    const int k = draw(1, kMaxDataChunks);
    const int m = draw(1, kMaxParityChunks);
    const int spare = draw(1, m);
    const Positions present = random_positions(0, k + m, k + spare);
    const Matrix matrix = verify_matrix(k, present);
    Bytes inputs = pick(random_stripe(k, m), present);
    ASSERT_EQ(times(matrix, inputs), Bytes(spare));

    for (const int damaged : random_positions(0, k + spare, draw(1, spare))) {
      inputs[damaged] ^= static_cast<uint8_t>(draw(1, 255));
    }
    ASSERT_NE(times(matrix, inputs), Bytes(spare));
  }
}

TEST_F(MatrixTest, RefusesArgumentsOutOfRange) {
  using Error = std::invalid_argument;
  EXPECT_THROW(Matrix(0, 1), Error);
  EXPECT_THROW(Matrix(1, Matrix::kMaxColumns + 1), Error);
  EXPECT_THROW(gf_inverse(0), Error);
  EXPECT_THROW(parity_coefficient(8, 0), Error);
  EXPECT_THROW(parity_coefficient(0, -1), Error);
  EXPECT_THROW(encode_matrix(65, 1), Error);
  EXPECT_THROW(encode_matrix(4, 9), Error);
  EXPECT_THROW(decode_matrix(2, Positions{0}, Positions{1}), Error);
  EXPECT_THROW(decode_matrix(2, Positions{2, 2}, Positions{1}), Error);
  EXPECT_THROW(decode_matrix(2, Positions{0, 10}, Positions{1}), Error);
  EXPECT_THROW(decode_matrix(2, Positions{0, 2}, Positions{-1}), Error);
  EXPECT_THROW(decode_matrix(2, Positions{0, 2}, Positions{}), Error);
  EXPECT_THROW(update_matrix(2, Positions{2}, Positions{2}), Error);
  EXPECT_THROW(update_matrix(2, Positions{0}, Positions{1}), Error);
  EXPECT_THROW(verify_matrix(2, Positions{0, 1}), Error);
  EXPECT_THROW(verify_matrix(2, Positions{0, 1, 1}), Error);
}

}  // namespace
}  // namespace gfraid
