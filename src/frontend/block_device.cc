// Chooses the driver for the block device, and gives the device its name.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cerrno>
#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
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
      : link_(std::in_place, options.link_directory, options.array_name),
        device_(driver == BlockDriver::ublk ? ublk::start_device(volume, reactors, *link_)
                                            : nbd::start_device(volume, reactors, *link_)) {
    link_->publish();
  }
  ~BlockFrontend() override { stop(); }

  void stop() override {
    const std::lock_guard lock(mutex_);
    if (link_) link_->withdraw();
    device_.reset();
    link_.reset();
  }

  bool in_use() const override {
    const std::lock_guard lock(mutex_);
    return link_ && link_->device_in_use();
  }

 private:
  mutable std::mutex mutex_;
  std::optional<DeviceLink> link_;
  std::unique_ptr<KernelDevice> device_;
};

}  // namespace

std::unique_ptr<Frontend> serve_block_device(Volume& volume, std::span<Reactor* const> reactors,
                                             const BlockDeviceOptions& options) {
  return std::make_unique<BlockFrontend>(volume, reactors, choose_driver(options.driver), options);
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
