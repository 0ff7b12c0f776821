#include "daemon/frontends.h"

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>

#include "daemon/run_lock.h"

namespace gfraid {
namespace {

// The group gets through the folder, but cannot list it, or open anything else in it.
void give_socket_to(const std::string& group, const std::filesystem::path& socket) {
  const std::filesystem::path folder = socket.parent_path();
  ::chmod(folder.c_str(), 0700);
  ::chmod(socket.c_str(), 0600);
  if (group.empty()) return;
  const gid_t id = group_named(group);
  if (::chown(socket.c_str(), -1, id) != 0 || ::chown(folder.c_str(), -1, id) != 0 ||
      ::chmod(socket.c_str(), 0660) != 0 || ::chmod(folder.c_str(), 0710) != 0) {
    throw Error("{}; only root and its own members can give it to {}", describe_errno(errno),
                group);
  }
}

}  // namespace

gid_t group_named(const std::string& name) {
  gid_t id = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), id);
  if (error == std::errc() && *end == 0) return id;
  const group* entry = ::getgrnam(name.c_str());
  if (entry == nullptr) throw Error("there is no group \"{}\"; `getent group` lists them", name);
  return entry->gr_gid;
}

Frontends::Frontends(RunningArray& array, const Directories& directories, const std::string& name,
                     const Config& config, Alerts& alerts,
                     std::shared_ptr<const nbd::Encryption> encryption)
    : array_(array),
      options_{.array_name = name, .driver = config.block_driver},
      encryption_(std::move(encryption)) {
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
                     .socket_path = directories.nbd_socket(options_.array_name),
                     .encryption = encryption_};
  if (!config.nbd_tcp_address.empty()) options.tcp_address = config.nbd_tcp_address;
  nbd_ = serve_nbd(array_.volume(), array_.reactors(), options);
  nbd_socket_path_ = options.socket_path;
  try {
    give_socket_to(config.nbd_socket_group, options.socket_path);
  } catch (const Error& error) {
    notes_.push_back(fmt::format("the NBD socket is for its owner only: {}", error.what()));
    log::warning("{}", notes_.back());
  }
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
