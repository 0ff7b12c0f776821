// gfraidd's main process. It has one thread, and touches neither data nor disks. It holds the run
// lock and the keep (base/keep.h), runs one worker at a time, and replaces one that dies or hangs.
//
// When it ends, however that happens, so do the worker and the block device.
#pragma once

#include "base/channel.h"
#include "daemon/invocation.h"

namespace gfraid {

// Both return once the array has stopped cleanly, and else throw Error. After a reload the process
// becomes the new worker's program, and goes on with the second.
void supervise(const Invocation& invocation);
void go_on_supervising(const Invocation& invocation, Channel earlier_self);

}  // namespace gfraid
