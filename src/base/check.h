// Assertions, on in every build. They are for bugs only: a bad disk, file or client never aborts.
#pragma once

namespace gfraid {

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace gfraid

#define GFRAID_CHECK(condition) \
  ((condition) ? void() : ::gfraid::check_failed(#condition, __FILE__, __LINE__))
