#include "disk/file_disk.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

#include "base/blocking.h"
#include "base/error.h"
#include "base/reactor.h"
#include "base/units.h"
#include "disk/refusal.h"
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

// io_uring has no discard before Linux 6.12, so the ioctl runs on a thread of its own. That thread
// may outlive the reactor, and so reports only to an eventfd, which the reactor polls.
class Discard final : public Reactor::Completion {
 public:
  static void start(DiskRequest& request, std::shared_ptr<OpenDevice> device, bool is_possible) {
    auto* discard = new Discard(request);
    discard->refusal_ = is_possible ? discard->start_thread(std::move(device)) : EOPNOTSUPP;
    discard->await_end();
  }

  // Even if the poll has failed, the request must not end before the ioctl does.
  void completed(int /*result*/) override {
    eventfd_t error_plus_one = refusal_ + 1;
    if (refusal_ == 0 && eventfd_read(ended_->get(), &error_plus_one) != 0) return await_end();
    DiskRequest& request = request_;
    delete this;
    request.completed(1 - static_cast<int>(error_plus_one));
  }

 private:
  explicit Discard(DiskRequest& request) : request_(request) {}

  // ECANCELED is how io_uring reports a shortage of threads, for which the disk is not blamed.
  Errno start_thread(std::shared_ptr<OpenDevice> device) {
    ended_ = std::make_shared<FileDescriptor>(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!*ended_) return ECANCELED;
    const std::array range{request_.offset, request_.length};
    try {
      start_abandonable<void>([device = std::move(device), ended = ended_, range]() mutable {
        const Errno error = ioctl(device->fd(), BLKDISCARD, range.data()) == 0 ? 0 : errno;
        device.reset();
        eventfd_write(ended->get(), error + 1);
      });
    } catch (const ThreadShortage&) {
      return ECANCELED;
    }
    return 0;
  }

  void await_end() {
    io_uring_sqe* sqe = Reactor::current().next_sqe();
    if (refusal_ == 0) {
      io_uring_prep_poll_add(sqe, ended_->get(), POLLIN);
    } else {
      io_uring_prep_nop(sqe);
    }
    io_uring_sqe_set_data(sqe, static_cast<Reactor::Completion*>(this));
  }

  DiskRequest& request_;
  std::shared_ptr<FileDescriptor> ended_;
  Errno refusal_ = 0;  // Why there is no thread.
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
    info.model = device.model();
    info.serial = device.serial();
    info.rotational = device.queue_attribute("rotational") != 0;
    info.discards = device.queue_attribute("discard_max_bytes") != 0;
    info.zeroes_cheaply = info.discards && device.queue_attribute("write_zeroes_max_bytes") != 0 &&
                          !device.zeroes_by_writing();
  } else {
    info.grows = true;
    info.zeroes_cheaply = can_punch_holes(fd, info.size_bytes);
  }
  return info;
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

FileDisk::FileDisk(std::shared_ptr<OpenDevice> device, DiskInfo info)
    : device_(std::move(device)),
      info_(std::move(info)),
      may_block_submitter_(may_block_submitter(fd())) {}

// close() can block on a hung device, so it runs on another thread. Wait briefly for it, since the
// caller may want to reopen the device next.
FileDisk::~FileDisk() {
  const auto share = std::make_shared<std::shared_ptr<OpenDevice>>(std::move(device_));
  try {
    start_abandonable<void>([share] { share->reset(); }).wait_for(kClosePatience);
  } catch (const ThreadShortage&) {
    share->reset();
  }
}

std::shared_ptr<FileDisk> FileDisk::open(const std::string& path, Access access,
                                         std::chrono::milliseconds patience) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) refuse_to_open(path, errno);
  require_usable_kind(path, status, access == Access::read_write);

  const auto give_up_at = std::chrono::steady_clock::now() + patience;
  auto device = std::make_shared<OpenDevice>();
  Errno error = device->open(path, status, access);
  while (error == EBUSY && std::chrono::steady_clock::now() < give_up_at) {
    std::this_thread::sleep_for(5ms);
    error = device->open(path, status, access);
  }
  if (error != 0) refuse_to_open(path, error);

  DiskInfo info = describe(path, device->fd(), status);
  return std::make_shared<FileDisk>(std::move(device), std::move(info));
}

void FileDisk::submit(DiskRequest& request) {
  if (request.operation == DiskRequest::Operation::discard) {
    return Discard::start(request, device_, info_.discards);
  }
  Reactor& reactor = Reactor::current();
  io_uring_sqe* sqe = reactor.next_sqe();
  if (request.operation == DiskRequest::Operation::flush) {
    io_uring_prep_fsync(sqe, fd(), IORING_FSYNC_DATASYNC);
  } else if (request.operation == DiskRequest::Operation::zero) {
    io_uring_prep_fallocate(sqe, fd(), kDeallocate, static_cast<off_t>(request.offset),
                            static_cast<off_t>(request.length));
  } else {
    prepare_transfer(reactor, sqe, fd(), request);
  }
  if (may_block_submitter_) io_uring_sqe_set_flags(sqe, IOSQE_ASYNC);
  io_uring_sqe_set_data(sqe, static_cast<Reactor::Completion*>(new Relay(request)));
}

std::optional<uint64_t> FileDisk::size_unless_gone() const {
  // AT_STATX_DONT_SYNC uses cached attributes, since a network or FUSE file system may hang.
  struct statx status{};
  if (statx(fd(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_NLINK | STATX_SIZE,
            &status) != 0) {
    return std::nullopt;
  }
  const bool is_block_device = S_ISBLK(status.stx_mode);
  const uint64_t size_bytes = is_block_device ? block_device_bytes(fd()) : status.stx_size;
  if (is_block_device ? size_bytes == 0 : status.stx_nlink == 0) return std::nullopt;
  return size_bytes;
}

Presence FileDisk::presence() const {
  const std::optional<uint64_t> size_bytes = size_unless_gone();
  if (!size_bytes) return Presence::gone;
  return *size_bytes < info_.size_bytes ? Presence::shrunk : Presence::whole;
}

uint64_t FileDisk::measure() const {
  return std::max(size_unless_gone().value_or(0), info_.size_bytes);
}

}  // namespace gfraid
