#include "base/check.h"

#include <cstdio>
#include <cstdlib>

namespace gfraid {

void check_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "gfraid: bug at %s:%d: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace gfraid
