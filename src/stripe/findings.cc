#include "stripe/findings.h"

#include <algorithm>

#include "base/log.h"

namespace gfraid {
namespace {

constexpr size_t kMaxUndecidedRows = 100;

}  // namespace

void Findings::blame(Member& member, uint64_t member_offset) {
  member.count_corrupt_block();
  announce({Event::Kind::corruption_found,
            fmt::format("{}: {} (slot {}) returned wrong bytes, {} into its data; replace it if "
                        "that recurs",
                        array_name_, member.path(), member.slot(), member_offset),
            member.slot(), member.path()});
}

Task<bool> Findings::save(const Member& member, uint64_t volume_offset,
                          std::span<const std::byte> bytes) {
  try {
    std::string place = co_await host_.save_block(member.slot(), volume_offset, bytes);
    log::warning("{}: healing the block at volume offset {}; its old bytes are in {}", array_name_,
                 volume_offset, place);
    const std::lock_guard lock(mutex_);
    last_saved_ = std::move(place);
    why_not_saved_.clear();
    co_return true;
  } catch (const Error& error) {
    if (is_due(next_complaint_)) {
      log::error("{}: not healing the block at volume offset {}: {}", array_name_, volume_offset,
                 error.what());
    }
    const std::lock_guard lock(mutex_);
    why_not_saved_ = error.what();
    co_return false;
  }
}

void Findings::leave_undecided(const Geometry& geometry, uint64_t slice, int row) {
  UndecidedRow found;
  std::string offsets;
  for (int position = 0; position < geometry.data_members; ++position) {
    found.volume_offsets.push_back(geometry.volume_offset(slice, position) +
                                   uint64_t{kBlockBytes} * row);
    offsets += fmt::format(" {}", found.volume_offsets.back());
  }
  announce({Event::Kind::corruption_found,
            fmt::format("{}: a row is damaged, and too few parities are left to mend it. Check the "
                        "4 KiB blocks at these volume offsets against a backup:{}",
                        array_name_, offsets)});
  const std::lock_guard lock(mutex_);
  has_undecided_rows_ = true;
  if (undecided_.size() < kMaxUndecidedRows && std::ranges::count(undecided_, found) == 0) {
    undecided_.push_back(std::move(found));
  }
}

std::vector<UndecidedRow> Findings::undecided_rows() const {
  const std::lock_guard lock(mutex_);
  return undecided_;
}

void Findings::forget_undecided_rows() {
  const std::lock_guard lock(mutex_);
  undecided_.clear();
  has_undecided_rows_ = false;
}

std::string Findings::last_saved_block() const {
  const std::lock_guard lock(mutex_);
  return last_saved_;
}

std::string Findings::why_not_saved() const {
  const std::lock_guard lock(mutex_);
  return why_not_saved_;
}

void Findings::announce(const Event& event) {
  if (is_due(next_event_)) host_.announce(event);
}

// Once a second: a dying disk can return millions of wrong blocks.
bool Findings::is_due(Instant& next) {
  const Instant now = Executor::current().now();
  const std::lock_guard lock(mutex_);
  if (now < next) return false;
  next = now + std::chrono::seconds(1);
  return true;
}

}  // namespace gfraid
