#pragma once

#include <span>

#include "metadata/checksums.h"
#include "stripe/coder.h"
#include "stripe/rows.h"

namespace gfraid {

// The sums of one slice's data blocks: those that the table *expects*, and those *found* in the
// blocks that are in memory. The latter come from the codec where it has passed over a block
// anyway, and from the CPU otherwise. Positions of parity have none, and are ignored.
class SliceSums {
 public:
  // Without `table` nothing is expected. Without `is_on`, nothing is asked of the codec either.
  SliceSums(const Geometry& geometry, uint64_t slice, SumTable* table, bool is_on);

  bool needs_fetch() const { return table_ != nullptr && expected_.empty(); }
  Task<> fetch(Priority priority);
  // Fetches again, from every copy of the table. Returns whether that has changed any sum.
  Task<bool> confirm(Priority priority);

  Rows known(int position) const { return known_[position]; }
  // The rows in which every data block's sum is known.
  Rows covered() const { return covered_; }

  // Those of `rows` whose sum is known, and is not that of their bytes in `buffer`.
  Rows failing(int position, const Buffer& buffer, Rows rows);
  Sum found(int position, const Buffer& buffer, int row);
  // Those blocks are about to get other bytes.
  void forget(int position, Rows rows) { summed_[position] &= ~rows; }

  // Has the codec sum the coding's buffers, which are those of `positions`. Call collect() once it
  // has run.
  void watch(Coding& coding, Positions positions);
  void collect();

 private:
  struct Watched {
    Positions positions;
    Rows rows;
    RecycledVector<uint32_t> crcs;
  };

  void note_known();
  size_t index_of(int position, int row) const { return position * rows_per_slice_ + row; }

  const uint64_t slice_;
  const int data_members_;
  const size_t rows_per_slice_;
  const bool is_on_;
  SumTable* const table_;
  RecycledVector<Sum> expected_;
  RecycledVector<Sum> found_;
  RowsByPosition known_{};
  RowsByPosition summed_{};
  Rows covered_ = 0;
  RecycledVector<Watched> watched_;
};

}  // namespace gfraid
