#include "base/error.h"

#include <system_error>

namespace gfraid {

std::string describe_errno(Errno error) { return std::generic_category().message(error); }

}  // namespace gfraid
