// What passes from one worker's array to the next's: the answered writes, a pause, a rate limit,
// and the story of how the last one ended.
#pragma once

#include <optional>
#include <string>

#include "base/shared_memory.h"
#include "daemon/report.h"
#include "daemon/running_array.h"

namespace gfraid {

class Succession {
 public:
  Succession();

  // How the last worker died, if it did.
  const std::optional<std::string>& death() const { return death_; }
  bool follows_a_worker() const { return follows_a_worker_; }
  // For Platform::inherited, until take_office().
  std::optional<std::span<std::byte>> inherited() const;

  // Call it before any client is served. From then on it is this array that the next worker
  // inherits.
  void take_office(RunningArray& array, const std::string& name, bool is_read_only);
  static void note_clean_stop();

  static void note_rate_limit(uint64_t bytes_per_second);
  // Notes the report's pause, and fills in what it says of the workers.
  void update(Report& report);

 private:
  const std::optional<std::string> death_;
  const std::string reload_problem_;
  const uint64_t restarts_;
  const bool follows_a_worker_;
  std::optional<MappedFile> inherited_;
  std::string pause_;
};

}  // namespace gfraid
