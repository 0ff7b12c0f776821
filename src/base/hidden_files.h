// A new process is born with a copy of each of its parent's descriptors, and has to close them.
// Closing a file on FUSE can wait for its disk, so a member that hangs would hold up every child,
// the alert program above all. Members' descriptors are therefore *hidden*: they get high numbers,
// and children are started from a thread that has none of those.
#pragma once

#include <functional>

#include "base/file_descriptor.h"

namespace gfraid {

// Moves `fd` to a high number. Returns it unchanged if the limit on open files allows none.
FileDescriptor hide_from_children(FileDescriptor fd);

// Calls `spawn`, which must not throw, on a thread that lacks the hidden descriptors, except for
// those up to `highest_needed_fd`.
void without_hidden_files(int highest_needed_fd, const std::function<void()>& spawn);

}  // namespace gfraid
