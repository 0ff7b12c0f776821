#include "disk/open_device.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

#include "base/hidden_files.h"
#include "base/keep.h"

namespace gfraid {

OpenDevice::~OpenDevice() {
  if (claim_) keep::release(kept_name_);
}

Errno OpenDevice::open(const std::string& path, const struct stat& status, Access access) {
  const bool is_block_device = S_ISBLK(status.st_mode);
  if (is_block_device && access != Access::peek && !claim_) {
    if (const Errno error = claim(path, status.st_rdev); error != 0) return error;
  }
  const bool writes = access == Access::read_write;
  if (!fd_) {
    const int flags = O_CLOEXEC | (writes ? O_RDWR : O_RDONLY);
    int opened = ::open(path.c_str(), flags | O_DIRECT);
    if (opened < 0 && errno == EINVAL) opened = ::open(path.c_str(), flags);
    if (opened < 0) return errno;
    fd_ = FileDescriptor(opened);
    if (!is_block_device) fd_ = hide_from_children(std::move(fd_));
  }
  return access == Access::peek ? 0 : lock(is_block_device, writes);
}

Errno OpenDevice::claim(const std::string& path, dev_t number) {
  kept_name_ = fmt::format("claim on {}", number);
  claim_ = keep::take(kept_name_);
  if (claim_) return 0;
  claim_ = FileDescriptor(::open(path.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
  if (!claim_) return errno;
  keep::put(kept_name_, "", claim_.get());
  return 0;
}

// An flock() on a block device would keep udev from making its links.
Errno OpenDevice::lock(bool is_block_device, bool writes) const {
  struct flock first_byte{.l_type = static_cast<short>(writes ? F_WRLCK : F_RDLCK), .l_len = 1};
  const int result = is_block_device ? ::fcntl(fd(), F_OFD_SETLK, &first_byte)
                                     : ::flock(fd(), (writes ? LOCK_EX : LOCK_SH) | LOCK_NB);
  if (result == 0) return 0;
  return errno == EWOULDBLOCK ? EBUSY : errno;
}

}  // namespace gfraid
