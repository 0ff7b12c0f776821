// One array at work: its members, its frontends and its control socket. A worker of gfraidd runs
// one; and so does a command that finds no daemon, with no frontend. Whoever makes one holds the
// RunLock.
//
// It starts in the order array, frontends, control socket, and stops in reverse. So if the socket
// answers the array is serving, and if the lock is free the members have been released.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <vector>

#include "base/process.h"
#include "daemon/admin.h"
#include "daemon/alerts.h"
#include "daemon/config_file.h"
#include "daemon/frontends.h"
#include "daemon/pulse.h"
#include "daemon/running_array.h"
#include "daemon/socket.h"
#include "daemon/succession.h"
#include "daemon/system_host.h"

namespace gfraid {

// Thread-safe.
class Daemon {
 public:
  // Returns once the array serves. A request to stop or to reload raises `stop`. `force` is passed
  // to assemble(). `check_reload` throws Error unless another worker can take over; without it,
  // none can. Throws std::runtime_error.
  Daemon(const Directories& directories, const std::string& name, const Config& config, bool force,
         const StopSignal& stop, std::function<void()> check_reload = {},
         std::shared_ptr<const nbd::Encryption> encryption = {});

  // Throws Error if the request is refused or fails.
  Reply handle(const Request& request);

  // Updates the config's list of members, which can change without a command. Returns nothing once
  // the array has stopped.
  std::optional<Report> refresh();

  // Takes a spare from another array of its group, if it needs one. From one thread only.
  void look_for_spare();

  // Whether it was a reload that raised `stop`.
  bool is_reloading() const { return is_reloading_; }

  // Both release the members, and throw Error, at every call, if the array could not be left clean.
  void stop();
  // Clients are left waiting for the next worker. See Frontend::hand_over() for what must follow.
  void hand_over();

 private:
  void open_array(const Config& config, bool force, const StopSignal& stop);
  void warn(const char* event, const std::string& message);
  Reply carry_out(const Request& request);
  void take_back(const Request& request, const Report& report);
  bool keeps_leaving(const MemberReport& member, const std::string& path);
  std::vector<uint64_t> encode_present_label();
  void begin_reload();
  void await_swapoff() const;
  void warn_if_in_use();
  void stop_array();
  void require_clean_stop() const;
  void require_unused();
  void remember(const ArrayStatus& status);

  const Directories directories_;
  const std::string name_;
  const ConfigFile config_file_;
  const std::function<void()> check_reload_;
  const SettingValues settings_;
  const std::string spare_group_;
  const bool has_clients_;  // Unlike an array that a command runs.
  std::set<std::string> unfit_spares_;
  Alerts alerts_;
  SystemHost host_;

  // Serializes commands and stop(). Reports and "fail" bypass it: they must not wait for a hung
  // disk, and "fail" is what ends such a wait.
  std::mutex command_mutex_;
  bool has_handed_over_ = false;
  // Shared by the commands, to keep the array from being destroyed.
  std::shared_mutex lifetime_mutex_;
  // Guards the fields below, and is never held while waiting for a disk.
  std::mutex state_mutex_;
  std::vector<KnownMember> known_;
  std::string known_table_;
  std::string config_problem_;
  Succession succession_;
  std::optional<RunningArray> array_;
  std::optional<Pulse> pulse_;
  std::optional<Admin> admin_;
  std::optional<Frontends> frontends_;
  bool is_stopping_ = false;
  bool has_stopped_ = false;
  std::atomic<bool> is_reloading_ = false;
  Errno stop_error_ = 0;

  std::optional<ControlServer> control_;
};

}  // namespace gfraid
