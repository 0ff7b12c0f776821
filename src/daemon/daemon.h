// One array at work: its members, its frontends and its control socket. gfraidd is this and a
// `main`; a command that finds no daemon runs one itself, with no frontend.
//
// It starts in the order lock, array, frontends, control socket, and stops in reverse. So if the
// socket exists the array is serving, and if the lock is free the members have been released.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <vector>

#include "base/process.h"
#include "daemon/admin.h"
#include "daemon/alerts.h"
#include "daemon/config_file.h"
#include "daemon/run_lock.h"
#include "daemon/running_array.h"
#include "daemon/socket.h"
#include "daemon/system_host.h"
#include "frontend/frontend.h"

namespace gfraid {

// Thread-safe.
class Daemon {
 public:
  // Returns once the array serves. A stop request on the control socket raises `stop`. `force` is
  // passed to assemble(). Throws std::runtime_error.
  Daemon(const Directories& directories, const std::string& name, const Config& config, bool force,
         const StopSignal& stop);

  // Throws Error if the request is refused or fails.
  Reply handle(const Request& request);

  // Updates the config's list of members, which can change without a command. Returns nothing once
  // the array has stopped.
  std::optional<Report> refresh();

  // Releases the members. Throws Error, at every call, if the array could not be left clean.
  void stop();

 private:
  void open_array(const Directories& directories, const Config& config, bool force,
                  const StopSignal& stop);
  void open_frontends(const Directories& directories, const Config& config);
  void open_block_device(const Config& config);
  Reply carry_out(const Request& request);
  void close_frontends();
  void require_unused();
  void remember(const ArrayStatus& status);

  const std::string name_;
  const ConfigFile config_file_;
  const RunLock lock_;
  Alerts alerts_;
  SystemHost host_;

  // Serializes commands and stop(). Reports and "fail" bypass it: they must not wait for a hung
  // disk, and "fail" is what ends such a wait.
  std::mutex command_mutex_;
  // Shared by the commands, to keep the array from being destroyed.
  std::shared_mutex lifetime_mutex_;
  // Guards the fields below, and is never held while waiting for a disk.
  std::mutex state_mutex_;
  std::vector<KnownMember> known_;
  std::string known_table_;
  std::string config_problem_;
  std::optional<RunningArray> array_;
  std::optional<Admin> admin_;
  std::unique_ptr<Frontend> block_device_;
  std::unique_ptr<Frontend> nbd_;
  std::string block_device_path_;
  std::string nbd_socket_path_;
  std::vector<std::string> notes_;
  bool is_stopping_ = false;
  Errno stop_error_ = 0;

  std::optional<ControlServer> control_;
};

}  // namespace gfraid
