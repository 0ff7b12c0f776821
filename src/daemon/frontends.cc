#include "daemon/frontends.h"

#include "daemon/run_lock.h"

namespace gfraid {

Frontends::Frontends(RunningArray& array, const Directories& directories, const std::string& name,
                     const Config& config, Alerts& alerts)
    : array_(array), options_{.array_name = name, .driver = config.block_driver} {
  if (config.frontend == FrontendChoice::none) return;
  try {
    if (config.frontend != FrontendChoice::block_device) open_nbd(directories, config);
    if (driver_of_kept_device()) take_over_block_device(config, alerts);
    if (!block_device_ && config.frontend != FrontendChoice::nbd) open_block_device(config);
  } catch (const Error&) {
    hand_over();
    throw;
  }
  if (block_device_) block_device_path_ = options_.link_directory / name;
  if (!nbd_) remove_if_socket(directories.nbd_socket(name));
}

// A device that the config no longer wants stays for as long as it is in use.
void Frontends::take_over_block_device(const Config& config, Alerts& alerts) {
  const bool is_wanted =
      config.frontend != FrontendChoice::nbd && (config.block_driver == BlockDriver::automatic ||
                                                 config.block_driver == driver_of_kept_device());
  try {
    block_device_ = serve_block_device(array_.volume(), array_.reactors(), options_);
  } catch (const DeviceGone& error) {
    const std::string message = fmt::format(
        "{} has lost its block device: {}. What was mounted from it must be unmounted, and mounted "
        "again",
        options_.array_name, error.what());
    log::error("{}", message);
    alerts.post({"device_lost", message});
    return;
  }
  if (is_wanted) return;
  if (block_device_->in_use()) {
    notes_.emplace_back(
        "its block device is not as the config says, because it was in use; unmount it, and reload "
        "again");
  } else {
    block_device_.reset();
  }
}

void Frontends::open_block_device(const Config& config) {
  try {
    block_device_ = serve_block_device(array_.volume(), array_.reactors(), options_);
  } catch (const Error& error) {
    if (config.frontend != FrontendChoice::automatic) throw;
    notes_.push_back(fmt::format("there is no block device: {}", error.what()));
    log::info("{}", notes_.back());
  }
}

void Frontends::open_nbd(const Directories& directories, const Config& config) {
  NbdOptions options{.export_name = options_.array_name,
                     .socket_path = directories.nbd_socket(options_.array_name)};
  if (!config.nbd_tcp_address.empty()) options.tcp_address = config.nbd_tcp_address;
  nbd_ = serve_nbd(array_.volume(), array_.reactors(), options);
  nbd_socket_path_ = options.socket_path;
}

void Frontends::stop() {
  if (nbd_) nbd_->stop();
  if (block_device_) block_device_->stop();
}

void Frontends::hand_over() {
  if (nbd_) nbd_->hand_over();
  if (block_device_) block_device_->hand_over();
}

}  // namespace gfraid
