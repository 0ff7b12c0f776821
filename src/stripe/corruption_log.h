#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>

#include "base/executor.h"
#include "disk/member.h"
#include "format/geometry.h"
#include "metadata/host.h"

namespace gfraid {

// Tells the admin of silent corruption. Any executor may use it.
class CorruptionLog {
 public:
  CorruptionLog(Host& host, std::string array_name)
      : host_(host), array_name_(std::move(array_name)) {}

  void blame(Member& member, uint64_t member_offset);
  // Keeps a corrupt data block's bytes, if the host has room for them.
  Task<> save(const Member& member, uint64_t volume_offset, std::span<const std::byte> bytes);
  void report_undecided(const Geometry& geometry, uint64_t slice, int row);
  // Reports a data block that a rebuild could not reconstruct for sure, and so did not write.
  void report_left_out(uint64_t volume_offset);

  std::string last_saved_block() const;
  // Empty unless the last attempt to save a block failed.
  std::string why_not_saved() const;

 private:
  void announce(const Event& event);
  bool is_due(Instant& next);

  Host& host_;
  const std::string array_name_;
  mutable std::mutex mutex_;
  std::string last_saved_;
  std::string why_not_saved_;
  Instant next_event_ = Instant::min();
  Instant next_loss_ = Instant::min();
  Instant next_complaint_ = Instant::min();
};

}  // namespace gfraid
