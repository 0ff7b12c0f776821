#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "daemon/report.h"

namespace gfraid::cli {

// A task's progress, on standard error: a bar that is redrawn on a terminal, and else a plain line
// now and then.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  // Takes the bar away.
  ~Progress();

  void show(const TaskReport& task);
  // A line that stays, above the bar.
  void remark(const std::string& line) const;

 private:
  const bool on_terminal_;
  std::string kind_;
  std::chrono::steady_clock::time_point next_line_;
};

}  // namespace gfraid::cli
