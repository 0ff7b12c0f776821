#include "base/hidden_files.h"

#include <fcntl.h>

#include <algorithm>
#include <climits>

#include "base/threads.h"

namespace gfraid {
namespace {

// A multiple of 64, which is how many descriptors the kernel copies at a time.
constexpr int kFirstHiddenFd = 256;

}  // namespace

FileDescriptor hide_from_children(FileDescriptor fd) {
  FileDescriptor hidden(::fcntl(fd.get(), F_DUPFD_CLOEXEC, kFirstHiddenFd));
  return hidden ? std::move(hidden) : std::move(fd);
}

void without_hidden_files(int highest_needed_fd, const std::function<void()>& spawn) {
  try {
    new_thread([&] {
      // This unshares the descriptor table without ever copying the descriptors in that range.
      ::close_range(std::max(kFirstHiddenFd, highest_needed_fd + 1), UINT_MAX, CLOSE_RANGE_UNSHARE);
      spawn();
    }).join();
  } catch (const ThreadShortage&) {
    spawn();
  }
}

}  // namespace gfraid
