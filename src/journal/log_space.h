// Where a log's next record goes on each member.
//
// Each *epoch* fills one half of the log's area from its start. When that is full, the log *turns*
// to the next epoch and the other half. That half is free once the label has *retired* the epoch
// that used it last, which is usually long before. Not thread-safe.
#pragma once

#include <array>
#include <cstdint>

#include "base/check.h"
#include "format/label.h"

namespace gfraid {

class LogSpace {
 public:
  LogSpace() = default;
  // No record of `epoch`, or of the next, may exist yet.
  LogSpace(LogArea area, uint64_t epoch) : area_(area), first_epoch_(epoch) {}

  uint64_t half_bytes() const { return area_.half_bytes(); }
  uint64_t epoch() const { return first_epoch_ + turns_; }
  bool is_empty() const { return is_empty_; }
  bool has_old_epochs() const { return retired_ < turns_; }
  bool is_free() const { return turns_ - retired_ < area_.halves(); }

  uint64_t room(int member_number) const { return half_bytes() - used_bytes_[member_number]; }

  // Returns the record's offset on the disk.
  uint64_t take(int member_number, uint64_t bytes) {
    GFRAID_CHECK(is_free() && bytes <= room(member_number));  // Rule 3.
    is_empty_ = false;
    used_bytes_[member_number] += bytes;
    return area_.offset_of_half(turns_ % area_.halves()) + used_bytes_[member_number] - bytes;
  }

  void turn() {
    ++turns_;
    is_empty_ = true;
    used_bytes_.fill(0);
  }

  // The label durably names `epoch` as the oldest.
  void retire_before(uint64_t epoch) { retired_ = epoch - first_epoch_; }

 private:
  LogArea area_;
  uint64_t first_epoch_ = 0;
  uint64_t turns_ = 0;
  uint64_t retired_ = 0;  // A count of epochs.
  bool is_empty_ = true;
  std::array<uint64_t, kMaxMembers> used_bytes_{};  // By member number.
};

}  // namespace gfraid
