#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "format/geometry.h"
#include "member/member.h"
#include "metadata/host.h"
#include "runtime/executor.h"

namespace gfraid {

// A 4 KiB row whose parities show damage, but not whose it is.
struct UndecidedRow {
  std::vector<uint64_t> volume_offsets;  // Of its data blocks.
  bool operator==(const UndecidedRow&) const = default;
};

// Tells the admin of silent corruption, and remembers it for `status`. Any executor may use it.
class Findings {
 public:
  Findings(Host& host, std::string array_name) : host_(host), array_name_(std::move(array_name)) {}

  void blame(Member& member, uint64_t member_offset);
  // Keeps a corrupt data block's bytes. If it returns false, the block must not be overwritten.
  Task<bool> save(const Member& member, uint64_t volume_offset, std::span<const std::byte> bytes);
  void leave_undecided(const Geometry& geometry, uint64_t slice, int row);

  std::vector<UndecidedRow> undecided_rows() const;
  bool has_undecided_rows() const { return has_undecided_rows_; }
  void forget_undecided_rows();
  std::string last_saved_block() const;
  // Empty unless the last attempt to save a block failed.
  std::string why_not_saved() const;

 private:
  void announce(const Event& event);
  bool is_due(Instant& next);

  Host& host_;
  const std::string array_name_;
  mutable std::mutex mutex_;
  std::vector<UndecidedRow> undecided_;
  std::atomic<bool> has_undecided_rows_ = false;
  std::string last_saved_;
  std::string why_not_saved_;
  Instant next_event_ = Instant::min();
  Instant next_complaint_ = Instant::min();
};

}  // namespace gfraid
