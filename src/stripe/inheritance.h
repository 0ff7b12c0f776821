// The Handover of a worker that has died, as its *heir* reads it. It stays in force until the
// heir's own has all that it describes, so if the heir dies too, the next one reads it again.
#pragma once

#include <span>
#include <vector>

#include "base/error.h"
#include "journal/recovery.h"
#include "stripe/handover_layout.h"

namespace gfraid {

// Answered writes may be gone, so the volume must not be served as if nothing had happened.
class WritesLost : public Error {
  using Error::Error;
};

class Inheritance {
 public:
  struct Write {
    uint64_t volume_offset;
    std::span<const std::byte> bytes;
  };

  // `file` is all of the dead worker's buffer pool, and must outlive this. Throws WritesLost unless
  // it is intact, complete, and of that array.
  Inheritance(std::span<std::byte> file, const Label& label);

  // The last value of each sector, by offset. Each lies within one buffer.
  const std::vector<Write>& writes() const { return writes_; }
  const Unrecorded& unrecorded() const { return unrecorded_; }
  // The parts of the file that any heir reads.
  const RangeSet& needed_bytes() const { return needed_bytes_; }

  // These two are for the next heir. The first must come before any write to the filled slices.
  void note_fills_claimed() const { layout_.publish_fills({}); }
  void note_failure(int member_number, FailureCause cause) const;

 private:
  void read_failures();
  void read_fills(const Geometry& geometry);
  void read_writes(std::span<const std::byte> file, const Geometry& geometry);

  handover::Layout layout_;
  std::vector<Write> writes_;
  Unrecorded unrecorded_;
  RangeSet needed_bytes_;
};

}  // namespace gfraid
