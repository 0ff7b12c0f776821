// The driver is set up by ioctl, because a device set up by netlink keeps its requests waiting when
// the server dies. Its keeper runs the Relay. With ioctl somebody must also sit in NBD_DO_IT for
// the life of the device. That is a child of the keeper, which fails the requests and frees the
// device once the relay's socket closes, for whatever reason. A thread would not do: when killed,
// it can wait for ever on a sender that is blocked on a full socket, whose other end its own
// process holds.
//
// There is one socket and no timeout. With more of either, the driver answers a slow request by
// sending it again, and the first copy of a write could then land after a later one.

#include "frontend/nbd/device.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/nbd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <thread>

#include "base/keep.h"
#include "frontend/nbd/protocol.h"
#include "frontend/nbd/relay.h"
#include "frontend/nbd/server.h"

namespace gfraid::nbd {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kMaxDevices = 1024;
constexpr std::string_view kConnection = "connection";

// The first is for the side that sends requests.
std::array<FileDescriptor, 2> make_connection() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot make a socket: {}", describe_errno(errno));
  }
  for (const int end : ends) enlarge_send_buffer(end);
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

[[noreturn]] void run_driver(int device) {
  dup2(device, 0);
  closefrom(1);
  ioctl(0, NBD_DO_IT);
  ioctl(0, NBD_CLEAR_SOCK);
  _exit(0);
}

class Device final : public KernelDevice {
 public:
  Device(Volume& volume, std::span<Reactor* const> reactors) : server_(volume, reactors, "") {}

  ~Device() override {
    if (!is_live_) return;
    keep::drop(kKeptDevice);
    // The keeper has the device open, so no user's close() was the last one, which would have
    // written back the page cache. Unlike fsync, BLKFLSBUF also reaches a file system that is
    // still mounted.
    ioctl(device_.get(), BLKFLSBUF);
    fsync(device_.get());
    ioctl(device_.get(), NBD_DISCONNECT);
    server_.stop(Duration::zero());
    ::shutdown(lifeline_.end().get(), SHUT_WR);
    for (Items ignored; lifeline_.await(ignored);) continue;
  }

  void start(const VolumeInfo& info, DeviceLink& link) {
    auto [drivers_end, relays_end] = make_connection();
    device_ = take_free_device(std::exchange(drivers_end, {}));
    const std::string name = path_.filename();
    link.claim(name);
    control(NBD_SET_BLKSIZE, info.sector_bytes);
    control(NBD_SET_SIZE_BLOCKS, info.size_bytes / info.sector_bytes);
    control(NBD_SET_FLAGS, transmission_flags(info));
    control(NBD_SET_TIMEOUT, 0);
    // If a signal interrupts a request on its way into a full socket, a scheduler gives it another
    // tag than the one that was sent, and the reply then kills the device.
    tune_queue(name, "scheduler", "none");
    lifeline_ = start_keeper({std::string(kKeeperName)}, {device_.get(), relays_end.get()});
    connect();
    while (size_bytes() == 0) {
      if (!has_keeper())
        throw Error("the kernel would not start {}; dmesg says why", path_.string());
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    keep::put(kKeptDevice, name, lifeline_.end().get());
    is_live_ = true;
  }

  void take_over(const std::string& kernel_name) {
    path_ = fs::path("/dev") / kernel_name;
    lifeline_ = Channel(keep::take(kKeptDevice));
    if (!has_keeper()) throw DeviceGone("{} has lost its process {}", path_.string(), kKeeperName);
    connect();  // First, since opening the device may read its partition table.
    device_ = FileDescriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    is_live_ = true;
  }

  void hand_over() override {
    is_live_ = false;
    server_.hand_over();
  }

  bool resize(const VolumeInfo& volume) override {
    return ioctl(device_.get(), NBD_SET_SIZE_BLOCKS, volume.size_bytes / volume.sector_bytes) == 0;
  }

 private:
  void connect() {
    auto [relays_end, own_end] = make_connection();
    server_.serve_without_handshake(std::move(own_end));
    lifeline_.send(kConnection, "", relays_end.get());
  }

  bool has_keeper() const {
    Items ignored;
    return lifeline_.receive(ignored);
  }

  // NBD_SET_SOCK reserves a device. A device that has run keeps its `pid` file in sysfs until its
  // last user is gone. Skipping those ensures that a file system on a dead device never finds it
  // alive again.
  FileDescriptor take_free_device(const FileDescriptor& socket) {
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

  uint64_t size_bytes() const {
    uint64_t size = 0;
    ioctl(device_.get(), BLKGETSIZE64, &size);
    return size;
  }

  Server server_;
  fs::path path_;
  FileDescriptor device_;
  Channel lifeline_;
  bool is_live_ = false;  // And this worker's to remove.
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
  if (link.inherited_name().empty()) {
    device->start(volume.info(), link);
  } else {
    device->take_over(link.inherited_name());
  }
  return device;
}

// The lifeline ends with the driver too, so that no worker takes a dead device for its own.
void keep_device(const Channel& lifeline, const FileDescriptor& device, FileDescriptor socket) {
  const pid_t driver = fork();
  if (driver == 0) run_driver(device.get());
  if (driver < 0) return;
  std::thread mourner([&] {
    waitpid(driver, nullptr, 0);
    ::shutdown(lifeline.end().get(), SHUT_RD);
  });
  {
    Relay relay(std::move(socket));
    for (Items items; lifeline.await(items); items.clear()) {
      if (!items.empty()) relay.connect(std::move(items.begin()->second.file));
    }
  }
  mourner.join();
}

}  // namespace gfraid::nbd
