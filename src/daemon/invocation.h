// How gfraidd was asked to run an array. The supervisor passes it on to its workers.
#pragma once

#include <string>
#include <vector>

#include "daemon/config.h"

namespace gfraid {

struct Invocation {
  std::string name;
  std::string backend;
  std::string frontend;
  bool read_only = false;
  bool force = false;

  // A command line that says the same, and ends with `role`.
  std::vector<std::string> words(const std::string& program, const std::string& role) const;
  // Lays the options over the config.
  Config override(Config config) const;
  // --force is for one start. But a read-only one changes nothing, so each worker needs it again.
  void use_up_force() { force &= read_only; }
};

}  // namespace gfraid
