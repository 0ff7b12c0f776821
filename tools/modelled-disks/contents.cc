#include "contents.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace gfraid::modelled {

Contents::Contents(int64_t size_bytes)
    : file_(memfd_create("disk", MFD_CLOEXEC)), size_bytes_(size_bytes) {
  if (fd() < 0 || ftruncate(fd(), size_bytes) != 0) {
    throw Error("cannot make a disk: {}", describe_errno(errno));
  }
}

Contents Contents::copy() const {
  Contents result(size_bytes_);
  for (off_t from = 0; (from = lseek(fd(), from, SEEK_DATA)) >= 0;) {
    const off_t length = lseek(fd(), from, SEEK_HOLE) - from;
    off_t to = from;
    if (copy_file_range(fd(), &from, result.fd(), &to, length, 0) <= 0) {
      throw Error("cannot copy a disk: {}", describe_errno(errno));
    }
  }
  return result;
}

}  // namespace gfraid::modelled
