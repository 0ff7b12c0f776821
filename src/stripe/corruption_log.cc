#include "stripe/corruption_log.h"

#include "base/log.h"

namespace gfraid {

void CorruptionLog::blame(Member& member, uint64_t member_offset) {
  member.count_corrupt_block();
  announce({Event::Kind::corruption_found,
            fmt::format("{}: {} (slot {}) returned wrong bytes, {} into its data; replace it if "
                        "that recurs",
                        array_name_, member.path(), member.slot(), member_offset),
            member.slot(), member.path()});
}

Task<> CorruptionLog::save(const Member& member, uint64_t volume_offset,
                           std::span<const std::byte> bytes) {
  try {
    std::string place = co_await host_.save_block(member.slot(), volume_offset, bytes);
    log::warning("{}: healing the block at volume offset {}; its old bytes are in {}", array_name_,
                 volume_offset, place);
    const std::lock_guard lock(mutex_);
    last_saved_ = std::move(place);
    why_not_saved_.clear();
  } catch (const Error& error) {
    if (is_due(next_complaint_)) {
      log::warning("{}: healing the block at volume offset {}; its old bytes were not saved: {}",
                   array_name_, volume_offset, error.what());
    }
    const std::lock_guard lock(mutex_);
    why_not_saved_ = error.what();
  }
}

void CorruptionLog::report_undecided(const Geometry& geometry, uint64_t slice, int row) {
  std::string offsets;
  for (int position = 0; position < geometry.data_members; ++position) {
    offsets +=
        fmt::format(" {}", geometry.volume_offset(slice, position) + uint64_t{kBlockBytes} * row);
  }
  announce({Event::Kind::corruption_found,
            fmt::format("{}: a row is damaged, and too few parities are left to mend it. Check the "
                        "4 KiB blocks at these volume offsets against a backup:{}",
                        array_name_, offsets)});
}

void CorruptionLog::report_left_out(uint64_t volume_offset) {
  if (!is_due(next_loss_)) return;
  host_.announce({Event::Kind::data_lost,
                  fmt::format("{0}: the block at volume offset {1} cannot be rebuilt for sure, and "
                              "reads as an error; for any others, see: gfraid status {0}",
                              array_name_, volume_offset)});
}

std::string CorruptionLog::last_saved_block() const {
  const std::lock_guard lock(mutex_);
  return last_saved_;
}

std::string CorruptionLog::why_not_saved() const {
  const std::lock_guard lock(mutex_);
  return why_not_saved_;
}

void CorruptionLog::announce(const Event& event) {
  if (is_due(next_event_)) host_.announce(event);
}

// Allows one report a second, because a dying disk can return millions of wrong blocks.
bool CorruptionLog::is_due(Instant& next) {
  const Instant now = Executor::current().now();
  const std::lock_guard lock(mutex_);
  if (now < next) return false;
  next = now + std::chrono::seconds(1);
  return true;
}

}  // namespace gfraid
