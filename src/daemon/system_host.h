// The Host of a real machine.
#pragma once

#include <filesystem>
#include <future>
#include <optional>

#include "daemon/alerts.h"
#include "daemon/saved_blocks.h"
#include "metadata/host.h"

namespace gfraid {

class SystemHost final : public Host {
 public:
  // For work that heals no blocks. Events go only to the log.
  SystemHost() = default;
  // `alerts` must outlive it.
  SystemHost(Alerts& alerts, std::filesystem::path saved_blocks_directory)
      : alerts_(&alerts),
        saved_blocks_(std::in_place, std::move(saved_blocks_directory), SavedBlocks::Limits()) {}

  // Unless this is called, no mark is remembered.
  void keep_marks_in(std::filesystem::path file) { mark_file_ = std::move(file); }

  std::optional<Mark> load_last_mark(const Uuid& array_uuid) override;
  Task<std::string> store_last_mark(const Label& label) override;
  uint64_t random() override;
  int64_t unix_time() override;
  void report(const Event& event) override;
  Task<std::string> save_block(int slot, uint64_t volume_offset,
                               std::span<const std::byte> bytes) override;

 private:
  std::filesystem::path mark_file_;
  std::future<void> mark_written_;  // Valid while a write has not ended.
  Alerts* alerts_ = nullptr;
  std::optional<SavedBlocks> saved_blocks_;
};

}  // namespace gfraid
