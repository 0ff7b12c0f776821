// Chooses the driver for the block device, and gives the device its name.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cerrno>
#include <csignal>
#include <mutex>

#include "base/error.h"
#include "base/keep.h"
#include "base/log.h"
#include "base/process.h"
#include "base/stand_in.h"
#include "frontend/device_link.h"
#include "frontend/frontend.h"
#include "frontend/nbd/device.h"
#include "frontend/ublk/device.h"

namespace gfraid {
namespace {

// Failure is ignored here: it shows when the driver is tried.
void load_module(const char* name) {
  namespace fs = std::filesystem;
  constexpr const char* kModprobe = "/sbin/modprobe";
  if (fs::exists(fs::path("/sys/module") / name) || !fs::exists(kModprobe)) return;
  ChildProcess({.arguments = {kModprobe, "--quiet", name}}).wait();
}

// Throws Error if no driver can be used.
BlockDriver choose_driver(BlockDriver wanted) {
  if (geteuid() != 0) throw Error("only root can make a block device; use the NBD socket instead");
  std::string obstacles;
  for (const BlockDriver driver : {BlockDriver::ublk, BlockDriver::nbd}) {
    if (wanted != BlockDriver::automatic && wanted != driver) continue;
    const bool is_ublk = driver == BlockDriver::ublk;
    load_module(is_ublk ? "ublk_drv" : "nbd");
    const std::optional<std::string> obstacle = is_ublk ? ublk::obstacle() : nbd::obstacle();
    if (!obstacle) return driver;
    obstacles += *obstacle + "; ";
  }
  throw Error("cannot make a block device: {}use the NBD socket instead, or another kernel",
              obstacles);
}

class BlockFrontend final : public Frontend {
 public:
  BlockFrontend(Volume& volume, std::span<Reactor* const> reactors, BlockDriver driver,
                const BlockDeviceOptions& options)
      : volume_(volume), link_(std::in_place, options.link_directory, options.array_name) {
    const auto start = driver == BlockDriver::ublk ? ublk::start_device : nbd::start_device;
    try {
      device_ = start(volume, reactors, *link_);
    } catch (const DeviceGone&) {
      keep::drop(kKeptDevice);
      link_->leave_to_heir(false);
      throw;
    }
    link_->leave_to_heir(false);
    if (link_->inherited_name().empty()) link_->publish();
  }
  ~BlockFrontend() override { stop(); }

  void stop() override {
    const std::lock_guard lock(mutex_);
    if (link_) link_->withdraw();
    device_.reset();
    link_.reset();
  }

  void hand_over() override {
    const std::lock_guard lock(mutex_);
    if (!link_) return;
    device_->hand_over();
    device_.reset();
    link_->leave_to_heir(true);
    link_.reset();
  }

  bool in_use() const override {
    const std::lock_guard lock(mutex_);
    return link_ && link_->device_in_use();
  }

  bool follow_size() override {
    const std::lock_guard lock(mutex_);
    const VolumeInfo& info = volume_.info();
    if (device_ && std::exchange(followed_bytes_, info.size_bytes) != info.size_bytes) {
      has_followed_ = link_->device_bytes() == info.size_bytes || device_->resize(info);
    }
    return has_followed_;
  }

 private:
  const Volume& volume_;
  uint64_t followed_bytes_ = 0;
  bool has_followed_ = true;
  mutable std::mutex mutex_;
  std::optional<DeviceLink> link_;
  std::unique_ptr<KernelDevice> device_;
};

}  // namespace

std::unique_ptr<Frontend> serve_block_device(Volume& volume, std::span<Reactor* const> reactors,
                                             const BlockDeviceOptions& options) {
  const std::optional<BlockDriver> kept = driver_of_kept_device();
  const BlockDriver driver = kept ? *kept : choose_driver(options.driver);
  return std::make_unique<BlockFrontend>(volume, reactors, driver, options);
}

std::optional<BlockDriver> driver_of_kept_device() {
  const std::optional<std::string> name = keep::find(kKeptDevice);
  if (!name) return std::nullopt;
  return name->starts_with("ublk") ? BlockDriver::ublk : BlockDriver::nbd;
}

// The nbd driver needs no help once its socket is closed.
void remove_dead_device(const BlockDeviceOptions& options) {
  if (!std::filesystem::exists(options.link_directory) || ublk::obstacle()) return;
  ublk::remove_leftovers(DeviceLink(options.link_directory, options.array_name));
}

void run_keeper_if_asked(std::span<char* const> arguments) {
  const std::string_view name = arguments.empty() ? "" : arguments[0];
  if (name != ublk::kKeeperName && name != nbd::kKeeperName) return;
  prctl(PR_SET_NAME, arguments[0]);
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  forbid_core_dumps();
  guard_against_reclaim_deadlock();
  const Channel lifeline(FileDescriptor(3));
  if (name == nbd::kKeeperName) {
    nbd::keep_device(lifeline, FileDescriptor(4), FileDescriptor(5));
  } else if (arguments.size() == 3) {
    ublk::keep_device(lifeline, static_cast<uint32_t>(std::stoul(arguments[1])),
                      std::stoull(arguments[2]));
  }
  std::_Exit(0);
}

bool can_serve_block_device(BlockDriver driver) {
  try {
    choose_driver(driver);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void guard_against_reclaim_deadlock() {
  // Lift RLIMIT_MEMLOCK first: under a limit, MCL_FUTURE would make later allocations fail.
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  const bool locked = setrlimit(RLIMIT_MEMLOCK, &unlimited) == 0 &&
                      mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0;
  if (prctl(PR_SET_IO_FLUSHER, 1L, 0L, 0L, 0L) == 0 && locked) return;
  log::warning(
      "the block device may hang when memory runs short, for want of the capability "
      "CAP_SYS_RESOURCE: {}",
      describe_errno(errno));
}

}  // namespace gfraid
