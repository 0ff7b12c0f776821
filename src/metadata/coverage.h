#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "base/range_set.h"
#include "format/label.h"

namespace gfraid {

// What the label says about the checksums that changes as the array runs: the *gaps*, which are the
// zones where used blocks may lack a sum, and the table's stamp. Each commit copies both. Ranges
// are of slices. Thread-safe.
class Coverage {
 public:
  explicit Coverage(const Label& label);

  // Takes over the zones of a label that has been resized.
  void resize(const Label& label);

  // Takes in the zones around `slices`. Returns whether any was no gap before.
  bool open_gap(Range slices);
  // Only the zones that lie wholly within `slices`.
  void close_gap(Range slices);
  RangeSet gaps() const;
  // Throughout `slices`.
  bool is_gap(Range slices) const;
  bool has_gaps() const { return gap_count_ > 0; }
  // Whether a gap has opened that is not durable yet.
  bool has_new_gaps() const { return durable_openings_ < openings_; }

  // Every active member's share durably bears at least this stamp.
  TableVersion stamp() const;
  void set_stamp(TableVersion stamp);

  // For the ledger, which hands the result to mark_durable() once it has committed `label`.
  uint64_t copy_to(Label& label) const;
  void mark_durable(uint64_t openings) { durable_openings_ = openings; }

 private:
  mutable std::mutex mutex_;
  uint64_t slices_ = 0;
  uint64_t slices_per_zone_ = 0;
  std::vector<bool> is_gap_;
  std::atomic<int64_t> gap_count_ = 0;
  std::atomic<uint64_t> openings_ = 0;
  std::atomic<uint64_t> durable_openings_ = 0;
  TableVersion stamp_;
};

}  // namespace gfraid
