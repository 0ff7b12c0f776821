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

// The methods block. They only log errors, since an alert that is not stored can still be sent.
class AlertSpool {
 public:
  // An alert goes into the first folder that can be written. A folder is removed when it is empty.
  explicit AlertSpool(std::vector<std::filesystem::path> folders) : folders_(std::move(folders)) {}

  // Returns an id that sorts after all earlier ones.
  static std::string new_id();

  // By id, and so the oldest first.
  std::map<std::string, Alert> load() const;
  // Adds the alert, or replaces the one with that id.
  void store(const std::string& id, const Alert& alert) const;
  void erase(const std::string& id) const;

 private:
  std::vector<std::filesystem::path> folders_;
};

}  // namespace gfraid
