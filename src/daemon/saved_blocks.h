// The folder that keeps the old bytes of corrupt blocks, one file for each.
//
// A member full of garbage is larger than the system's disk. So the folder holds a bounded number
// of blocks, whoever saved them, and leaves its file system a reserve. Only the admin deletes any.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>

#include "base/task.h"

namespace gfraid {

// Any executor may call it.
class SavedBlocks {
 public:
  using Clock = std::chrono::steady_clock;

  struct Limits {
    uint64_t max_blocks = 16384;
    // For this long the folder is not counted again, and a refusal is simply repeated.
    Clock::duration recheck_interval = std::chrono::seconds(10);
  };

  // The folder is made when it is first needed.
  SavedBlocks(std::filesystem::path folder, const Limits& limits)
      : folder_(std::move(folder)), limits_(limits) {}

  // Returns the path of a new, durable file called `name`.bin. Throws Error.
  Task<std::string> save(std::string name, std::span<const std::byte> bytes);

 private:
  void repeat_refusal();
  void write(const std::filesystem::path& path, std::span<const std::byte> bytes);
  void require_room(uint64_t bytes);

  const std::filesystem::path folder_;
  const Limits limits_;

  std::mutex folder_mutex_;  // Held while waiting for the file system, so never by an executor.
  uint64_t blocks_ = 0;
  Clock::time_point recount_at_;

  std::mutex refusal_mutex_;
  std::string refusal_;
  Clock::time_point refuse_until_;
};

}  // namespace gfraid
