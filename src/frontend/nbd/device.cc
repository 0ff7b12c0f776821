// The driver is set up by ioctl, because a device set up by netlink keeps its requests waiting when
// the server dies. With ioctl somebody must sit in NBD_DO_IT for the life of the device. That is a
// child process, the keeper, which fails the requests and frees the device once the daemon's
// socket closes, for whatever reason. A thread would not do: when killed, it can wait for ever on
// a sender that is blocked on a full socket, whose other end its own process still holds.
//
// There is one socket and no timeout. With more of either, the driver answers a slow request by
// sending it again, and the first copy of a write could then land after a later one.

#include "frontend/nbd/device.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/nbd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/hidden_files.h"
#include "frontend/nbd/protocol.h"
#include "frontend/nbd/server.h"

namespace gfraid::nbd {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kMaxDevices = 1024;

// Runs after fork(), so it makes only system calls.
[[noreturn]] void keep_device(int device) {
  prctl(PR_SET_NAME, "gfraid-nbd");
  dup2(device, 0);
  closefrom(1);
  ioctl(0, NBD_DO_IT);
  ioctl(0, NBD_CLEAR_SOCK);
  _exit(0);
}

// Any signal would end NBD_DO_IT, so the keeper is born with all of them blocked.
pid_t start_keeper(int device) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pid_t keeper = 0;
  Errno error = 0;
  without_hidden_files(device, [&] {
    keeper = fork();
    if (keeper == 0) keep_device(device);
    error = errno;
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (keeper < 0) throw Error("cannot start a process: {}", describe_errno(error));
  return keeper;
}

class Device final : public KernelDevice {
 public:
  Device(Volume& volume, std::span<Reactor* const> reactors) : server_(volume, reactors, "") {}

  ~Device() override {
    if (keeper_ > 0) {
      // The keeper has the device open, so no user's close() was the last one, which would have
      // written back the page cache. Unlike fsync, BLKFLSBUF also reaches a file system that is
      // still mounted.
      ioctl(device_.get(), BLKFLSBUF);
      fsync(device_.get());
      ioctl(device_.get(), NBD_DISCONNECT);
    }
    server_.stop(Duration::zero());
    while (keeper_ > 0 && waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) continue;
  }

  void start(const VolumeInfo& info, DeviceLink& link) {
    device_ = take_free_device();
    link.claim(path_.filename());
    control(NBD_SET_BLKSIZE, info.sector_bytes);
    control(NBD_SET_SIZE_BLOCKS, info.size_bytes / info.sector_bytes);
    control(NBD_SET_FLAGS, transmission_flags(info));
    control(NBD_SET_TIMEOUT, 0);
    keeper_ = start_keeper(device_.get());
    wait_until_live();
  }

 private:
  // Returns the kernel's end of a new connection.
  FileDescriptor connect() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw Error("cannot make a socket: {}", describe_errno(errno));
    }
    enlarge_send_buffer(ends[0]);
    server_.serve_without_handshake(FileDescriptor(ends[1]));
    return FileDescriptor(ends[0]);
  }

  // NBD_SET_SOCK reserves a device. A device that has run keeps its `pid` file in sysfs until its
  // last user is gone. Skipping those ensures that a file system on a dead device never finds it
  // alive again.
  FileDescriptor take_free_device() {
    const FileDescriptor socket = connect();
    for (unsigned index = 0; index < kMaxDevices; ++index) {
      path_ = fmt::format("/dev/nbd{}", index);
      FileDescriptor device(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
      if (!device || fs::exists(fmt::format("/sys/block/nbd{}/pid", index))) continue;
      if (ioctl(device.get(), NBD_SET_SOCK, static_cast<long>(socket.get())) == 0) return device;
    }
    throw Error("no /dev/nbd device is free; load the nbd module with a larger nbds_max");
  }

  void control(unsigned long request, unsigned long argument) const {
    if (ioctl(device_.get(), request, argument) == 0) return;
    throw Error("cannot set up {}: {}", path_.string(), describe_errno(errno));
  }

  void wait_until_live() {
    for (uint64_t size = 0; ioctl(device_.get(), BLKGETSIZE64, &size) == 0 && size == 0;) {
      if (waitpid(keeper_, nullptr, WNOHANG) != 0) {
        keeper_ = 0;
        throw Error("the kernel would not start {}; dmesg says why", path_.string());
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  Server server_;
  fs::path path_;
  // Held to the end, so that the device cannot pass to another array if the keeper ends early.
  FileDescriptor device_;
  pid_t keeper_ = 0;
};

}  // namespace

std::optional<std::string> obstacle() {
  if (!fs::exists("/sys/module/nbd")) return "the kernel's nbd module cannot be loaded";
  if (!fs::exists("/dev/nbd0")) return "there is no /dev/nbd0";
  return std::nullopt;
}

std::unique_ptr<KernelDevice> start_device(Volume& volume, std::span<Reactor* const> reactors,
                                           DeviceLink& link) {
  auto device = std::make_unique<Device>(volume, reactors);
  device->start(volume.info(), link);
  return device;
}

}  // namespace gfraid::nbd
