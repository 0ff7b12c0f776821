// Other programs, run without a shell, and the signals that ask this one to stop.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_descriptor.h"

namespace gfraid {

struct Command {
  std::vector<std::string> arguments;              // The first is looked up in PATH.
  std::map<std::string, std::string> environment;  // Added to the caller's.
  int output_fd = STDOUT_FILENO;
  int error_fd = STDERR_FILENO;
  bool own_session = false;  // Detached from the terminal; signal() reaches its children too.
  std::string input;
  std::string program;          // What to run, if that is not the first argument.
  std::vector<int> passed_fds;  // It gets them as 3, 4 and so on.
};

// A running program. It inherits no descriptor that the Command does not name, and has default
// signal handling. Destroying this object neither stops it nor waits for it.
class ChildProcess {
 public:
  // Throws Error if the program cannot be run.
  explicit ChildProcess(const Command& command);
  ChildProcess(const ChildProcess&) = delete;

  pid_t pid() const { return pid_; }
  // Does nothing once a wait has seen the process end.
  void signal(int number) const;
  // Its exit status, or 128 plus the signal that ended it. Nothing if it still runs.
  std::optional<int> wait_for(std::chrono::milliseconds timeout);
  int wait();

 private:
  bool reap(int options);

  pid_t pid_ = 0;
  bool own_session_;
  std::optional<int> status_;
};

struct Answer {
  bool succeeded;
  std::string text;  // The first line of standard output and standard error combined.
};

// Runs a program to its end. Throws Error if it cannot be run, or outlasts `limit`.
Answer ask_program(const std::vector<std::string>& arguments,
                   std::optional<std::chrono::seconds> limit = std::nullopt);

// A file that holds `contents`, and is open at its start. Throws Error.
FileDescriptor file_in_memory(std::string_view contents);
// A path that leads this process to the file.
std::string path_of(const FileDescriptor& file);

// Waits for a process, which need not be a child, to end. Returns false on timeout.
bool await_exit(pid_t pid, std::chrono::milliseconds timeout);

// The number of cores that this process may run on.
size_t usable_cores();

// For `return exit_promptly(code);` in main. It bounds the time that exit handlers take, since
// CUDA's would wait for a hung GPU. It also releases the stand-in process (see stand_in.h), in case
// a hung disk keeps this one from ending.
int exit_promptly(int code);

// Turns SIGTERM, SIGINT and SIGHUP into something to wait for. Make it before any thread.
class StopSignal {
 public:
  StopSignal();

  // Whether a signal has come, now or earlier.
  bool wait_for(std::chrono::milliseconds timeout) const;
  // Readable from then on.
  const FileDescriptor& event() const { return fd_; }
  // Acts as if a stop signal had come. Any thread may call it.
  static void raise();

 private:
  FileDescriptor fd_;
};

}  // namespace gfraid
