// Telling the admin's program of events. It is run directly, never through a shell, with no
// arguments and the details in its environment. A slow or broken one never holds up the array.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "format/label.h"

namespace gfraid {

struct Alert {
  std::string event;
  std::string message;
  int slot = kNoSlot;
  std::string device;
};

// Thread-safe.
class Alerts {
 public:
  // `program` is asked anew for each alert, and gives an empty string if there is none.
  Alerts(std::string array_name, std::function<std::string()> program);
  // Gives the alerts that are left a few seconds.
  ~Alerts();

  // Returns at once. Alerts are sent one at a time, in order.
  void post(Alert alert);
  // Runs the program on the calling thread. Throws Error if there is none, or it fails.
  void send_test();

 private:
  using Clock = std::chrono::steady_clock;

  void serve();
  std::optional<Alert> next();
  void send(const std::string& program, const Alert& alert);
  bool is_out_of_time();

  const std::string array_name_;
  const std::function<std::string()> program_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Alert> queue_;
  std::optional<Clock::time_point> stop_by_;
  std::thread thread_;
};

}  // namespace gfraid
