// Reaching an array, whether or not a daemon runs it.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "assembly/assembly.h"
#include "assembly/finder.h"
#include "base/process.h"
#include "daemon/directories.h"
#include "daemon/messages.h"
#include "daemon/run_lock.h"

namespace gfraid {
class Daemon;
}

namespace gfraid::cli {

// Waits up to `patience` for a daemon that is starting or stopping. Nothing if there is none.
std::optional<Report> running_report(const Directories& directories, const std::string& name,
                                     std::chrono::seconds patience = std::chrono::minutes(2));

// The same, but throws Error if there is none.
Report require_running(const Directories& directories, const std::string& name);

// The arrays that have a config, or run without one. Sorted.
std::vector<std::string> all_array_names(const Directories& directories);

// The name under which an array has a config, or runs.
std::optional<std::string> name_here(const Directories& directories, const Uuid& array_uuid);

// Looks at the members of an array that does not run, and writes nothing. Throws Error if they are
// no array; but they may be too few.
Assembly assemble_at_rest(const Directories& directories, const std::string& name,
                          const FoundDevices& found);
FoundDevices find_members_at_rest(const Config& config);

// Throws Error if the daemon refuses, fails or is gone.
Reply ask_daemon(const Directories& directories, const std::string& name, const Request& request);

// Talks to the array's daemon. If there is none, it runs the array here, without a frontend.
class Session {
 public:
  // With `only_looks`, an array that runs here is read-only.
  Session(Directories directories, std::string name, bool only_looks = false);
  ~Session();

  // Whether the array runs in this process, so that its tasks stop when the session ends.
  bool is_local() const { return daemon_ != nullptr; }

  // The reply has a report. Throws Error.
  Reply call(const Request& request);
  Report report() { return *call({.command = "status"}).report; }
  // Throws Error if a local session is told to stop meanwhile.
  void pause(std::chrono::milliseconds duration);
  // Stops an array that runs here. Throws Error unless it is left clean.
  void close();

 private:
  Directories directories_;
  std::string name_;
  std::optional<StopSignal> stop_;
  std::optional<RunLock> lock_;
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace gfraid::cli
