#include "array/read_repair.h"

namespace gfraid {

// A slice that cannot be repaired now is noted again by the next read that fails there.
Task<> ReadRepair::run() {
  const Timing& timing = members_.timing();
  for (bool is_last_round = false; !is_last_round;) {
    if (stop_by_ == Instant::max()) co_await stop_requested_.wait_for(timing.poll_period());
    is_last_round = stop_by_ != Instant::max();
    const std::set<uint64_t> slices = take_slices();
    for (const uint64_t slice : slices) {
      if (members_.has_halted() || Executor::current().now() > stop_by_) break;
      ReadRetries retries(timing);
      co_await volume_.repair(slice, RepairMode::heal, retries);
    }
  }
}

void ReadRepair::stop() {
  stop_by_ = Executor::current().now() + members_.timing().tick;
  stop_requested_.notify_all();
}

std::set<uint64_t> ReadRepair::take_slices() const {
  const std::shared_ptr<const Roster> roster = members_.roster();
  const uint32_t width = roster->geometry().slice_width_bytes();
  std::set<uint64_t> slices;
  for (const auto& member : roster->members()) {
    for (const Range bytes : member->take_failed_reads()) {
      if (member->has_failed() || member->health().is_unreadable()) continue;
      for (uint64_t slice = bytes.begin / width; slice * width < bytes.end; ++slice) {
        slices.insert(slice);
      }
    }
  }
  return slices;
}

}  // namespace gfraid
