// The frontends that a config asks for. Its methods block, and are called one at a time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/alerts.h"
#include "daemon/config.h"
#include "daemon/directories.h"
#include "daemon/running_array.h"

namespace gfraid {

// A name or a number. Throws Error if there is no such group.
gid_t group_named(const std::string& name);

class Frontends {
 public:
  // Takes over those that an earlier worker has left. Throws Error, and then leaves them again.
  Frontends(RunningArray& array, const Directories& directories, const std::string& name,
            const Config& config, Alerts& alerts,
            std::shared_ptr<const nbd::Encryption> encryption);

  // Both wait for the requests in flight.
  void stop();
  void hand_over();

  // Any thread may call these:

  // Empty if there is none.
  const std::string& block_device_path() const { return block_device_path_; }
  const std::string& nbd_socket_path() const { return nbd_socket_path_; }
  const std::vector<std::string>& notes() const { return notes_; }
  bool is_device_in_use() const { return block_device_ && block_device_->in_use(); }
  std::vector<std::string> nbd_clients() const {
    return nbd_ ? nbd_->clients() : std::vector<std::string>();
  }
  bool follow_size() const { return !block_device_ || block_device_->follow_size(); }

 private:
  void take_over_block_device(const Config& config, Alerts& alerts);
  void open_block_device(const Config& config);
  void open_nbd(const Directories& directories, const Config& config);

  RunningArray& array_;
  BlockDeviceOptions options_;
  std::shared_ptr<const nbd::Encryption> encryption_;
  std::unique_ptr<Frontend> block_device_;
  std::unique_ptr<Frontend> nbd_;
  std::string block_device_path_;
  std::string nbd_socket_path_;
  std::vector<std::string> notes_;
};

}  // namespace gfraid
