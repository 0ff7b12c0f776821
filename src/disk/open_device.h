// A descriptor on a file or block device, and the locks that keep others away.
//
// One lock is on the descriptor that does the I/O. The kernel lifts it only when the last request
// has ended, even if its process is long dead. So whoever gets it knows that no old write can land.
// A block device is also *claimed*, against md and mounts, through a second descriptor. That one is
// in the keep, and so lasts from one worker to the next.
#pragma once

#include <sys/stat.h>

#include <string>

#include "base/error.h"
#include "base/file_descriptor.h"

namespace gfraid {

class OpenDevice {
 public:
  enum class Access {
    peek,        // Reads, whoever else is using it.
    read_only,   // Reads, and keeps writers out.
    read_write,  // Keeps everyone else out.
  };

  // With no lock and no claim.
  explicit OpenDevice(FileDescriptor fd = {}) : fd_(std::move(fd)) {}
  OpenDevice(const OpenDevice&) = delete;
  ~OpenDevice();

  // `status` is the path's. EBUSY means that someone else holds it, and the call may be repeated.
  Errno open(const std::string& path, const struct stat& status, Access access);

  int fd() const { return fd_.get(); }
  // For what only the holder of a block device may do. Negative if there is no claim.
  int claim_fd() const { return claim_.get(); }

 private:
  Errno claim(const std::string& path, dev_t number);
  Errno lock(bool is_block_device, bool writes) const;

  std::string kept_name_;
  FileDescriptor claim_;
  FileDescriptor fd_;
};

}  // namespace gfraid
