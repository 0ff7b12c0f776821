#include "stripe/slice_sums.h"

#include <utility>

namespace gfraid {

SliceSums::SliceSums(const Geometry& geometry, uint64_t slice, SumTable* table, bool is_on)
    : slice_(slice),
      data_members_(geometry.data_members),
      rows_per_slice_(geometry.rows_per_slice()),
      is_on_(is_on || table != nullptr),
      table_(table),
      found_(is_on_ ? data_members_ * rows_per_slice_ : 0) {}

Task<> SliceSums::fetch(Priority priority) {
  expected_.resize(found_.size());
  co_await table_->get_slice(slice_, expected_, priority);
  note_known();
}

Task<bool> SliceSums::confirm(Priority priority) {
  const RecycledVector<Sum> before = expected_;
  co_await table_->confirm_slice(slice_, expected_, priority);
  note_known();
  co_return expected_ != before;
}

void SliceSums::note_known() {
  known_ = {};
  covered_ = ~Rows{0};
  for (int position = 0; position < data_members_; ++position) {
    for (int row = 0; std::cmp_less(row, rows_per_slice_); ++row) {
      if (expected_[index_of(position, row)] != kUnknownSum) known_[position] |= row_bit(row);
    }
    covered_ &= known_[position];
  }
}

Rows SliceSums::failing(int position, const Buffer& buffer, Rows rows) {
  Rows wrong = 0;
  for (rows &= known_[position]; rows != 0;) {
    const int row = take_row(rows);
    if (found(position, buffer, row) != expected_[index_of(position, row)]) wrong |= row_bit(row);
  }
  return wrong;
}

Sum SliceSums::found(int position, const Buffer& buffer, int row) {
  Sum& sum = found_[index_of(position, row)];
  if ((summed_[position] & row_bit(row)) == 0) {
    sum = sum_of({buffer.data() + bytes_of_row(row).begin, kBlockBytes});
    summed_[position] |= row_bit(row);
  }
  return sum;
}

void SliceSums::watch(Coding& coding, Positions positions) {
  if (!is_on_) return;
  Watched& watched = watched_.emplace_back(Watched{std::move(positions), coding.rows});
  watched.crcs.resize(watched.positions.size() * std::popcount(coding.rows));
  coding.sums = watched.crcs.data();
}

void SliceSums::collect() {
  for (Watched& watched : watched_) {
    for (const uint32_t* crc = watched.crcs.data(); watched.rows != 0;) {
      const Range run = take_run(watched.rows);
      const size_t count = run.size() / kBlockBytes;
      for (const int position : watched.positions) {
        if (position < data_members_) {
          const int first = static_cast<int>(run.begin / kBlockBytes);
          std::transform(crc, crc + count, &found_[index_of(position, first)], sum_from_crc);
          summed_[position] |= rows_of(run);
        }
        crc += count;
      }
    }
  }
  watched_.clear();
}

}  // namespace gfraid
