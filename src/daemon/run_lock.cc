#include "daemon/run_lock.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "base/files.h"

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
  const fs::path path = make_run_folder(directories, name) / kLockFile;
  fd_ = FileDescriptor(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!fd_ || !take_lock(fd_.get())) {
    if (errno == EAGAIN) {
      throw Error("{0} is already running; to stop it, run: gfraid stop {0}", name);
    }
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
  struct flock whole_file{.l_type = F_WRLCK};
  return fd && ::fcntl(fd.get(), F_OFD_GETLK, &whole_file) == 0 && whole_file.l_type != F_UNLCK;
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
      ::chmod(folder.c_str(), 0700) != 0) {
    throw Error("{} belongs to another user; run this as that user, or set GFRAID_RUN_DIR",
                folder.string());
  }
  return folder;
}

}  // namespace gfraid
