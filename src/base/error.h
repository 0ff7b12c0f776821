// How things fail. The data path returns errno values. Set-up and administration throw Error,
// which a `main` or the control socket shows to the admin as it is.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace gfraid {

// 0 for success, else a positive errno value.
using Errno = int;

// The message names the thing, the cause and the remedy.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// "No space left on device", for ENOSPC.
std::string describe_errno(Errno error);

}  // namespace gfraid
