#pragma once

#include <filesystem>
#include <vector>

#include "daemon/alert.h"
#include "daemon/directories.h"

namespace gfraid {

// What has happened to an array on this host: its alerts, starts, stops and commands. It lies
// beside the config, as a line of JSON for each, in two files of up to 1 MiB that take turns.
class EventLog {
 public:
  EventLog(const Directories& directories, const std::string& name);

  // Durable. A failure is only logged.
  void append(const Alert& event) const;

  // The oldest first, without any that a crash has torn.
  std::vector<Alert> load() const;

  // The older one first. Neither need exist.
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  std::vector<std::filesystem::path> files_;
};

}  // namespace gfraid
