#pragma once

#include <cstdint>
#include <ctime>
#include <string>

#include "format/label.h"

namespace gfraid {

struct Alert {
  std::string event;
  std::string message;
  int slot = kNoSlot;
  std::string device;
  int64_t unix_time = std::time(nullptr);
  int failed_tries = 0;
  bool is_only_history = false;  // It goes into the EventLog, and is sent to nobody.
};

}  // namespace gfraid
