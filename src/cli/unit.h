// An array's systemd unit.
#pragma once

#include <string>
#include <vector>

#include "daemon/directories.h"

namespace gfraid::cli {

class Unit {
 public:
  Unit(Directories directories, const std::string& array_name);

  const std::string& name() const { return name_; }
  // False also if systemd does not run, or the folders are not those that the unit uses.
  bool exists() const;
  bool is_active() const { return exists() && agrees("is-active"); }
  bool is_enabled() const { return exists() && agrees("is-enabled"); }

  // These wait, and throw Error. The options are the daemon's, and hold for this one start.
  void start(const std::vector<std::string>& options) const;
  void stop() const;

 private:
  bool agrees(const char* question) const;
  [[noreturn]] void fail(const char* what, const std::string& plain_reason) const;

  Directories directories_;
  std::string array_name_;
  std::string name_;
};

}  // namespace gfraid::cli
