// The right to run or change the array of one name. It dies with its process, at the latest.
#pragma once

#include <string>

#include "base/file_descriptor.h"
#include "daemon/directories.h"

namespace gfraid {

class RunLock {
 public:
  // Makes the array's run folder, for its owner only, and clears it of a dead daemon's sockets.
  // Throws Error if someone else has the lock.
  RunLock(const Directories& directories, const std::string& name);
  ~RunLock();

  // Asks without taking it. Throws Error if the folder is someone else's.
  static bool is_held(const Directories& directories, const std::string& name);

 private:
  FileDescriptor fd_;
};

// Throws Error if it cannot be had, or belongs to someone else.
std::filesystem::path make_run_folder(const Directories& directories, const std::string& name);

}  // namespace gfraid
