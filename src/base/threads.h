// Starting threads, of which the host may allow only so many.
#pragma once

#include <cstddef>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"

namespace gfraid {

// A limit of the host's, which is no fault of any disk.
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

}  // namespace gfraid
