// The Host of a real machine.
#pragma once

#include <atomic>
#include <filesystem>

#include "metadata/host.h"
#include "service/alerts.h"

namespace gfraid {

class SystemHost final : public Host {
 public:
  // For work that heals nothing, and whose events only the log hears of.
  SystemHost() = default;
  // `alerts` must outlive it. The folder is made when it is first needed.
  SystemHost(Alerts& alerts, std::filesystem::path saved_blocks_directory)
      : alerts_(&alerts), saved_blocks_directory_(std::move(saved_blocks_directory)) {}

  // Without this, it remembers no mark.
  void keep_marks_in(std::filesystem::path file) { mark_file_ = std::move(file); }

  std::optional<Mark> recall(const Uuid& array_uuid) override;
  Task<> remember(const Label& label) override;
  uint64_t random() override;
  int64_t unix_time() override;
  void report(const Event& event) override;
  Task<std::string> save_block(int slot, uint64_t volume_offset,
                               std::span<const std::byte> bytes) override;

 private:
  std::filesystem::path mark_file_;
  Alerts* alerts_ = nullptr;
  std::filesystem::path saved_blocks_directory_;
  std::atomic<uint64_t> saved_blocks_ = 0;
};

}  // namespace gfraid
