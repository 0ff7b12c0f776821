#include "base/threads.h"

namespace gfraid {

ThreadShortage::ThreadShortage()
    : Error(
          "the host allows too few threads; raise the limit (ulimit -u, the unit's TasksMax= or "
          "the container's pids limit), or set fewer shards in the config") {}

}  // namespace gfraid
