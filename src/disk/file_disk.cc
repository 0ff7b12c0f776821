#include "disk/file_disk.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

#include "base/blocking.h"
#include "base/error.h"
#include "base/hidden_files.h"
#include "base/reactor.h"
#include "base/units.h"
#include "disk/sysfs.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr int kDeallocate = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
constexpr auto kClosePatience = 50ms;

// Passes io_uring's answer on to the request.
class Relay final : public Reactor::Completion, public Recycled {
 public:
  explicit Relay(DiskRequest& request) : request_(request) {}

  void completed(int result) override {
    DiskRequest& request = request_;
    delete this;
    request.completed(result);
  }

 private:
  DiskRequest& request_;
};

uint64_t block_device_bytes(int fd) {
  uint64_t bytes = 0;
  return ioctl(fd, BLKGETSIZE64, &bytes) == 0 ? bytes : 0;
}

// Tests past the file's end, where a hole changes nothing. NFSv3 and exFAT, for example, have none.
bool can_punch_holes(int fd, uint64_t size_bytes) {
  const auto past_end = static_cast<off_t>(round_up(size_bytes, kMiB));
  return fallocate(fd, kDeallocate, past_end, kBlockBytes) == 0 || errno != EOPNOTSUPP;
}

DiskInfo describe(const std::string& path, int fd, const struct stat& status) {
  DiskInfo info{.path = path,
                .size_bytes = static_cast<uint64_t>(status.st_size),
                .sector_bytes = kSectorBytes};
  if (S_ISBLK(status.st_mode)) {
    info.size_bytes = block_device_bytes(fd);
    int sector_bytes = 0;
    if (ioctl(fd, BLKSSZGET, &sector_bytes) == 0) info.sector_bytes = sector_bytes;
    const BlockDevice device(status.st_rdev);
    info.rotational = device.queue_attribute("rotational") != 0;
    info.zeroes_cheaply = device.queue_attribute("write_zeroes_max_bytes") != 0 &&
                          device.queue_attribute("discard_max_bytes") != 0;
  } else {
    info.grows = true;
    info.zeroes_cheaply = can_punch_holes(fd, info.size_bytes);
  }
  return info;
}

// Opens the path and locks it as `access` requires. Fails with EBUSY if someone else holds it.
Errno claim(const std::string& path, bool is_block_device, FileDisk::Access access,
            FileDescriptor& fd) {
  const bool writes = access == FileDisk::Access::read_write;
  const bool exclusive = access != FileDisk::Access::peek;
  const int flags =
      O_CLOEXEC | (writes ? O_RDWR : O_RDONLY) | (exclusive && is_block_device ? O_EXCL : 0);
  int opened = ::open(path.c_str(), flags | O_DIRECT);
  if (opened < 0 && errno == EINVAL) opened = ::open(path.c_str(), flags);
  if (opened < 0) return errno;
  fd = FileDescriptor(opened);
  if (!is_block_device) fd = hide_from_children(std::move(fd));
  // O_EXCL guards a block device. An flock() on it would only keep udev from making its links.
  if (!exclusive || is_block_device) return 0;
  if (flock(fd.get(), (writes ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0) return 0;
  return errno == EWOULDBLOCK ? EBUSY : errno;
}

void prepare_transfer(Reactor& reactor, io_uring_sqe* sqe, int fd, const DiskRequest& request) {
  const bool reads = request.operation == DiskRequest::Operation::read;
  const iovec& first = request.parts.front();
  const std::span bytes(static_cast<const std::byte*>(first.iov_base), first.iov_len);
  const std::optional<int> fixed =
      request.parts.size() == 1 ? reactor.fixed_buffer_index(bytes) : std::nullopt;
  if (fixed) {
    io_uring_prep_rw(reads ? IORING_OP_READ_FIXED : IORING_OP_WRITE_FIXED, sqe, fd, first.iov_base,
                     static_cast<unsigned>(first.iov_len), request.offset);
    sqe->buf_index = static_cast<uint16_t>(*fixed);
  } else {
    io_uring_prep_rw(reads ? IORING_OP_READV : IORING_OP_WRITEV, sqe, fd, request.parts.data(),
                     static_cast<unsigned>(request.parts.size()), request.offset);
  }
  if (request.operation == DiskRequest::Operation::durable_write) sqe->rw_flags = RWF_DSYNC;
}

// io_uring first tries a request on the submitting thread. Block devices, ext4 and XFS hand it back
// rather than wait for a lock or for room. Others may block, as FUSE does when its queue is full.
bool may_block_submitter(int fd) {
  struct stat status{};
  struct statfs file_system{};
  if (fstat(fd, &status) == 0 && S_ISBLK(status.st_mode)) return false;
  return fstatfs(fd, &file_system) != 0 ||
         (file_system.f_type != EXT4_SUPER_MAGIC && file_system.f_type != XFS_SUPER_MAGIC);
}

}  // namespace

FileDisk::FileDisk(FileDescriptor fd, DiskInfo info)
    : fd_(std::move(fd)),
      info_(std::move(info)),
      may_block_submitter_(may_block_submitter(fd_.get())) {}

// close() can block on a hung device, so it runs on another thread. Wait briefly for it, since the
// caller may want to reopen the device next.
FileDisk::~FileDisk() {
  const auto fd = std::make_shared<FileDescriptor>(std::move(fd_));
  try {
    start_abandonable<void>([fd] { *fd = FileDescriptor(); }).wait_for(kClosePatience);
  } catch (const ThreadShortage&) {
    *fd = FileDescriptor();
  }
}

std::shared_ptr<FileDisk> FileDisk::open(const std::string& path, Access access) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    throw Error("cannot open {}: {}; check the path", path, describe_errno(errno));
  }
  if (!S_ISBLK(status.st_mode) && !S_ISREG(status.st_mode)) {
    throw Error("{} is neither a block device nor a regular file; name one of those", path);
  }

  // The kernel closes a killed process's files only once its last I/O has ended, so wait a moment.
  FileDescriptor fd;
  Errno error = claim(path, S_ISBLK(status.st_mode), access, fd);
  for (auto waited = 0ms; error == EBUSY && waited < 1s; waited += 20ms) {
    std::this_thread::sleep_for(20ms);
    error = claim(path, S_ISBLK(status.st_mode), access, fd);
  }
  if (error == EBUSY) {
    throw DiskBusy(
        "{} is in use: it is mounted, or held by gfraid, md, device-mapper or another program; "
        "stop whatever holds it",
        path);
  }
  if (error != 0) {
    throw Error("cannot open {}: {}; check the device and its permissions", path,
                describe_errno(error));
  }
  DiskInfo info = describe(path, fd.get(), status);
  return std::make_shared<FileDisk>(std::move(fd), std::move(info));
}

void FileDisk::submit(DiskRequest& request) {
  Reactor& reactor = Reactor::current();
  io_uring_sqe* sqe = reactor.next_sqe();
  if (request.operation == DiskRequest::Operation::flush) {
    io_uring_prep_fsync(sqe, fd_.get(), IORING_FSYNC_DATASYNC);
  } else if (request.operation == DiskRequest::Operation::zero) {
    io_uring_prep_fallocate(sqe, fd_.get(), kDeallocate, static_cast<off_t>(request.offset),
                            static_cast<off_t>(request.length));
  } else {
    prepare_transfer(reactor, sqe, fd_.get(), request);
  }
  if (may_block_submitter_) io_uring_sqe_set_flags(sqe, IOSQE_ASYNC);
  io_uring_sqe_set_data(sqe, static_cast<Reactor::Completion*>(new Relay(request)));
}

Presence FileDisk::presence() const {
  // AT_STATX_DONT_SYNC uses cached attributes, since a network or FUSE file system may hang.
  struct statx status{};
  if (statx(fd_.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
            STATX_TYPE | STATX_NLINK | STATX_SIZE, &status) != 0) {
    return Presence::gone;
  }
  const bool is_block_device = S_ISBLK(status.stx_mode);
  const uint64_t size_bytes = is_block_device ? block_device_bytes(fd_.get()) : status.stx_size;
  if (is_block_device ? size_bytes == 0 : status.stx_nlink == 0) return Presence::gone;
  return size_bytes < info_.size_bytes ? Presence::shrunk : Presence::whole;
}

}  // namespace gfraid
