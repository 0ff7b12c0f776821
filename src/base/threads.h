// Starting threads, of which the host may allow only so many.
#pragma once

#include <cstddef>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"

namespace gfraid {

// The host's limit on threads was reached. This must never be blamed on a disk.
class ThreadShortage : public Error {
 public:
  ThreadShortage();
};

// As std::thread's constructor. Throws ThreadShortage.
template <class... Args>
std::thread new_thread(Args&&... args) {
  try {
    return std::thread(std::forward<Args>(args)...);
  } catch (const std::system_error&) {
    throw ThreadShortage();
  }
}

// How many more threads the host allows just now, or `at_most`. It finds out by starting them,
// since the limits are several, and are shared with other processes.
size_t count_spare_threads(size_t at_most);

}  // namespace gfraid
