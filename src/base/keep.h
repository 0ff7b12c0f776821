// The *keep* is where a supervisor holds what must outlive its worker: descriptors and notes, by
// name. This is the worker's side of it. In a process that has no supervisor it is empty, and keeps
// nothing. Thread-safe.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/channel.h"

namespace gfraid::keep {

// Takes in what earlier workers have left, which the supervisor has sent already.
void join(Channel supervisor);
// The supervisor's, or else this process's own.
pid_t owner_pid();

// Of what earlier workers have left. A file can be taken once, and stays in the keep.
std::optional<std::string> find(std::string_view name);
FileDescriptor take(std::string_view name);
// Takes the file; or, if there is none, makes it and puts it into the keep.
FileDescriptor take_or_make(std::string_view name, const std::function<FileDescriptor()>& make);

void put(std::string_view name, std::string_view text = "", int fd = -1);
void drop(std::string_view name);
// Drops the files that earlier workers have left, and that this one has had no use for.
void drop_untaken_files();

// For what its user is done with, but the next worker may want: drops it, unless this worker has
// begun to hand over.
void release(std::string_view name);
void begin_handing_over();

}  // namespace gfraid::keep
