// The alerts that have not been delivered, one file for each, so that they outlast the process and
// the boot. Several processes may share a spool; the worst that follows is an alert sent twice.
//
// A file has a line each for the event, the time, the failed tries, the slot and the message. The
// rest of it is the device's path.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "daemon/alert.h"

namespace gfraid {

// Its methods block. They log what goes wrong, since an alert that is not kept can still be sent.
class AlertSpool {
 public:
  // An alert goes into the first folder that takes it. A folder exists only while it holds any.
  explicit AlertSpool(std::vector<std::filesystem::path> folders) : folders_(std::move(folders)) {}

  // One that sorts after those given before.
  static std::string new_id();

  // By id, and so the oldest first.
  std::map<std::string, Alert> load() const;
  // Adds or replaces it.
  void store(const std::string& id, const Alert& alert) const;
  void erase(const std::string& id) const;

 private:
  std::vector<std::filesystem::path> folders_;
};

}  // namespace gfraid
