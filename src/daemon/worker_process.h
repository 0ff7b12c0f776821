// The supervisor's side of one worker.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/channel.h"
#include "daemon/invocation.h"

namespace gfraid {

// Each is followed by the number of a descriptor: a Channel, on which the keep's items are waiting.
inline constexpr const char* kWorkerOption = "--worker";
inline constexpr const char* kSupervisorOption = "--supervisor";

// Returns both ends of a channel. `items` are waiting at the second. Throws Error.
std::pair<Channel, Channel> pack(const Items& items);

// Becomes `program`, in the role that `option` names. Returns only if that fails.
Errno become(const FileDescriptor& program, const Invocation& invocation, const char* option,
             const Channel& channel);

class WorkerProcess {
 public:
  // Starts one, which is killed if the calling thread ends. Throws Error.
  WorkerProcess(const FileDescriptor& program, const Invocation& invocation, const Items& keep);
  // Goes on with one that this process started as another program.
  WorkerProcess(pid_t pid, Channel channel);

  pid_t pid() const { return pid_; }
  const Channel& channel() const { return channel_; }
  // Readable once it has exited. By then it has closed all of its descriptors.
  const FileDescriptor& exit_event() const { return exit_event_; }

  void signal(int number) const;
  // Its status as from wait(), if it has exited.
  std::optional<int> reap() const;

 private:
  pid_t pid_ = 0;
  Channel channel_;
  FileDescriptor exit_event_;
};

}  // namespace gfraid
