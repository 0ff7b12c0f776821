// Delivers an array's alerts on a separate thread, so that a slow or broken recipient never holds
// up the array.
//
// An alert is in the spool from before its first try until it has been delivered or given up. So it
// is sent at least once, by this process or a later one. An alert that fails holds up no other.
#pragma once

#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "daemon/alert_sender.h"
#include "daemon/alert_spool.h"
#include "daemon/event_log.h"

namespace gfraid {

struct AlertSettings {
  std::string array_name;
  std::function<Recipients()> recipients;  // Asked anew for each try.
  std::vector<std::filesystem::path> spool_folders;
  std::optional<EventLog> history;  // Gets every alert, whether or not anyone is to be told.
  // Nothing is tried while this says false.
  std::function<bool()> is_machine_ready = [] { return true; };
  // The first delay. Each failure doubles it, up to an hour.
  std::chrono::milliseconds retry_delay = std::chrono::seconds(1);
};

// Thread-safe, except for finish().
class Alerts {
 public:
  static constexpr int kMaxTries = 200;  // About a week.

  // Starts at once on the alerts that are in the spool.
  explicit Alerts(AlertSettings settings);
  // Finishes within a few seconds.
  ~Alerts();

  // Returns at once. Alerts are tried one at a time, and their first tries are in order.
  void post(Alert alert);
  // The same for an event that is no alert.
  void record(Alert event);

  // Tries once, on the calling thread. Throws Error if there is no recipient, or it fails.
  void send_test() const;
  // Tries the alerts that are due, for at most that long, and leaves the rest in the spool.
  void finish(std::chrono::seconds patience);

 private:
  using Clock = std::chrono::steady_clock;

  struct Pending {
    std::string id;
    Alert alert;
    Clock::time_point due;
  };

  void serve();
  void send_what_is_due();
  bool await_work();
  bool is_out_of_time();
  void take_in_posts();
  void add_to_history(const Alert& alert);
  bool is_wanted(const Alert& alert);
  void make_room_for(const Alert& alert);
  std::optional<Pending> take_due();
  void try_to_send(Pending pending);

  const AlertSettings settings_;
  const AlertSpool spool_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Alert> posted_;
  std::optional<Clock::time_point> stop_by_;

  // Only `thread_` uses these.
  std::vector<Pending> pending_;  // The oldest first.
  bool is_held_ = false;          // An alert is due, but the machine is not ready.
  std::map<std::string, Clock::time_point> quiet_until_;  // By event, as is the next.
  std::map<std::string, Clock::time_point> unrecorded_until_;

  std::thread thread_;
};

}  // namespace gfraid
