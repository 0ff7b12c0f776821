// Tells whether another process has anything to do.
#pragma once

#include <sys/types.h>

#include <filesystem>

namespace gfraid::modelled {

class ProcessWatch {
 public:
  // True if at one moment none of its threads ran, or waited for the host.
  bool is_asleep(pid_t pid);

 private:
  std::filesystem::path last_busy_;  // The thread that is looked at first.
};

}  // namespace gfraid::modelled
