#include "daemon/run_lock.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <fstream>
#include <set>
#include <thread>

#include "base/files.h"
#include "format/label.h"
#include "format/wire.h"
#include "frontend/listener.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = "lock";

bool set_lock(int fd, short type) {
  struct flock whole_file{.l_type = type};
  return ::fcntl(fd, F_OFD_SETLK, &whole_file) == 0;
}

// Retries briefly: a worker outlives its killed supervisor by a moment.
bool take_lock(int fd) {
  using namespace std::chrono_literals;
  for (auto waited = 0ms; !set_lock(fd, F_WRLCK); waited += 20ms) {
    if (errno != EAGAIN || waited >= 1s) return false;
    std::this_thread::sleep_for(20ms);
  }
  return true;
}

}  // namespace

RunLock::RunLock(const Directories& directories, const std::string& name) {
  const auto refuse = [&name] {
    throw Error("{0} is already running; to stop it, run: gfraid stop {0}", name);
  };
  const fs::path path = make_run_folder(directories, name) / kLockFile;
  if (!fs::exists(path) && is_held(directories, name)) refuse();
  fd_ = FileDescriptor(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!fd_ || !take_lock(fd_.get())) {
    if (errno == EAGAIN) refuse();
    throw Error("cannot lock {}: {}", path.string(), describe_errno(errno));
  }
  remove_if_socket(directories.nbd_socket(name));
  remove_if_socket(directories.control_socket(name));
}

// Closing is not enough: a child that is stuck on a hung disk may have a copy of the descriptor.
RunLock::~RunLock() { set_lock(fd_.get(), F_UNLCK); }

bool RunLock::is_held(const Directories& directories, const std::string& name) {
  const fs::path path = directories.run_folder(name) / kLockFile;
  const FileDescriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd && errno == EACCES) {
    throw Error("{} belongs to another user; run this as that user", path.parent_path().string());
  }
  if (!fd) return static_cast<bool>(connect_to_abstract_socket(beacon_of(path.parent_path())));
  struct flock whole_file{.l_type = F_WRLCK};
  return ::fcntl(fd.get(), F_OFD_GETLK, &whole_file) == 0 && whole_file.l_type != F_UNLCK;
}

std::string beacon_of(const fs::path& run_folder) {
  const std::string parent = run_folder.parent_path().lexically_normal();
  return fmt::format("gfraid/{:08x}/{}", crc32c(std::as_bytes(std::span(parent))),
                     run_folder.filename().string());
}

std::vector<std::string> running_array_names(const Directories& directories) {
  std::set<std::string> names;
  for (const fs::path& folder : list_directory(directories.run)) names.insert(folder.filename());
  const std::string prefix =
      " @" + fs::path(beacon_of(directories.run / "any")).parent_path().string() + "/";
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    const size_t at = line.find(prefix);
    if (at != std::string::npos) names.insert(line.substr(at + prefix.size()));
  }
  std::erase_if(names, [&](const std::string& name) {
    return !is_valid_array_name(name) || !RunLock::is_held(directories, name);
  });
  return {names.begin(), names.end()};
}

void remove_if_socket(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_socket(path, ignored)) fs::remove(path, ignored);
}

fs::path make_run_folder(const Directories& directories, const std::string& name) {
  fs::path folder = directories.run_folder(name);
  make_directories(folder, 0700);
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0 || status.st_uid != ::geteuid() ||
      ::chmod(folder.c_str(), 0700 | (status.st_mode & S_IXGRP)) != 0) {
    throw Error("{} belongs to another user; run this as that user, or set GFRAID_RUN_DIR",
                folder.string());
  }
  return folder;
}

}  // namespace gfraid
