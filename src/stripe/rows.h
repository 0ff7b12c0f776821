// Parts of a slice: sets of its rows, and of one position's sectors.
#pragma once

#include <array>
#include <bit>
#include <bitset>
#include <cstdint>
#include <vector>

#include "base/range_set.h"
#include "base/recycled.h"
#include "format/geometry.h"

namespace gfraid {

inline constexpr int kMaxRows = kMaxSliceWidthBytes / kBlockBytes;

// Bit i stands for row i.
using Rows = uint32_t;
// A position is a block's index in its row: 0 to k - 1 for the data, then the parities.
using Positions = RecycledVector<int>;
// A set of rows for each position, and so a set of blocks.
using RowsByPosition = std::array<Rows, kMaxSlots>;

constexpr Rows row_bit(int row) { return Rows{1} << row; }

// The rows touched by `bytes`, which are offsets within one position's part of the slice.
constexpr Rows rows_of(Range bytes) {
  return row_bit(static_cast<int>(divide_up(bytes.end, kBlockBytes))) -
         row_bit(static_cast<int>(bytes.begin / kBlockBytes));
}

constexpr Range bytes_of_row(int row) {
  return {uint64_t{kBlockBytes} * row, uint64_t{kBlockBytes} * (row + 1)};
}

// Removes the first run of adjacent rows, and returns its bytes.
constexpr Range take_run(Rows& rows) {
  const int first = std::countr_zero(rows);
  const Range bytes{bytes_of_row(first).begin,
                    bytes_of_row(first + std::countr_one(rows >> first)).begin};
  rows &= ~rows_of(bytes);
  return bytes;
}

// Removes the first row, and returns it.
constexpr int take_row(Rows& rows) {
  const int row = std::countr_zero(rows);
  rows &= rows - 1;
  return row;
}

// The positions below `count` whose set in `rows` contains `row`.
inline Positions positions_with(const RowsByPosition& rows, int count, int row) {
  Positions positions;
  positions.reserve(count);
  for (int position = 0; position < count; ++position) {
    if ((rows[position] & row_bit(row)) != 0) positions.push_back(position);
  }
  return positions;
}

// The rows that are in the sets of exactly the same positions as `row` is. They can all be coded
// with one matrix.
constexpr Rows rows_like(const RowsByPosition& rows, int count, int row) {
  Rows alike = ~Rows{0};
  for (int position = 0; position < count; ++position) {
    alike &= (rows[position] & row_bit(row)) != 0 ? rows[position] : ~rows[position];
  }
  return alike;
}

class SectorSet {
 public:
  // `bytes` must be whole sectors.
  void insert(Range bytes) { sectors_ |= mask(bytes); }
  void insert(const SectorSet& other) { sectors_ |= other.sectors_; }
  SectorSet without(SectorSet other) const {
    other.sectors_ = sectors_ & ~other.sectors_;
    return other;
  }
  uint64_t bytes() const { return sectors_.count() * kSectorBytes; }
  bool contains(Range bytes) const { return (mask(bytes) & ~sectors_).none(); }
  bool intersects(Range bytes) const { return (mask(bytes) & sectors_).any(); }

  Rows touched_rows() const { return rows_with_any(sectors_); }
  Rows whole_rows() const { return rows_with_any(Bits().set()) & ~rows_with_any(~sectors_); }

  // The maximal runs within `bytes` that are in the set or, if `inside` is false, outside it.
  RecycledVector<Range> runs(Range bytes, bool inside) const {
    if (inside ? !intersects(bytes) : contains(bytes)) return {};
    if (inside ? contains(bytes) : !intersects(bytes)) return {bytes};
    RecycledVector<Range> result;
    for (uint64_t at = bytes.begin; at < bytes.end; at += kSectorBytes) {
      if (sectors_[at / kSectorBytes] != inside) continue;
      if (result.empty() || result.back().end != at) result.push_back({at, at});
      result.back().end += kSectorBytes;
    }
    return result;
  }

 private:
  using Bits = std::bitset<kMaxSliceWidthBytes / kSectorBytes>;

  static constexpr int kSectorsPerRow = kBlockBytes / kSectorBytes;

  static Bits mask(Range bytes) {
    return ~Bits() >> (Bits().size() - bytes.size() / kSectorBytes) << bytes.begin / kSectorBytes;
  }

  static Rows rows_with_any(Bits sectors) {
    if (sectors.all()) return row_bit(kMaxRows) - 1;
    Rows rows = 0;
    for (int row = 0; sectors.any(); ++row, sectors >>= kSectorsPerRow) {
      if ((sectors & Bits((1U << kSectorsPerRow) - 1)).any()) rows |= row_bit(row);
    }
    return rows;
  }

  Bits sectors_;
};

}  // namespace gfraid
