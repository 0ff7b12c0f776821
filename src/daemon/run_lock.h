// The exclusive right to run or change the named array. It is released if its process dies.
#pragma once

#include <string>

#include "base/file_descriptor.h"
#include "daemon/directories.h"

namespace gfraid {

class RunLock {
 public:
  // Makes the array's run folder, which others cannot list, and clears it of a dead daemon's
  // sockets. Throws Error if someone else has the lock.
  RunLock(const Directories& directories, const std::string& name);
  // Goes on with the file() of this process's earlier program.
  explicit RunLock(FileDescriptor file) : fd_(std::move(file)) {}
  ~RunLock();

  const FileDescriptor& file() const { return fd_; }

  // Tests the lock without taking it. Throws Error if the folder belongs to another user.
  static bool is_held(const Directories& directories, const std::string& name);

 private:
  FileDescriptor fd_;
};

// Of the arrays that run with these folders, whether or not they have a config. Sorted.
std::vector<std::string> running_array_names(const Directories& directories);

// A daemon also listens in the abstract namespace, under this name, so that it is still found once
// its run folder has been deleted.
std::string beacon_of(const std::filesystem::path& run_folder);

void remove_if_socket(const std::filesystem::path& path);

// Throws Error if the folder cannot be made, or belongs to another user.
std::filesystem::path make_run_folder(const Directories& directories, const std::string& name);

}  // namespace gfraid
