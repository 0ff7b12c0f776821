#pragma once

#include "base/channel.h"
#include "base/exit_code.h"
#include "daemon/invocation.h"

namespace gfraid {

// A worker's life: takes over what is in the keep, serves until it is told to stop or to reload,
// and tells the supervisor how that has ended.
ExitCode work(const Invocation& invocation, Channel supervisor);

}  // namespace gfraid
