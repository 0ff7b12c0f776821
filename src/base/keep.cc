#include "base/keep.h"

#include <atomic>
#include <mutex>

namespace gfraid::keep {
namespace {

struct State {
  Channel supervisor;
  std::atomic<bool> is_handing_over = false;
  std::mutex mutex;
  Items inherited;
};

// Never destroyed, since a thread that a disk holds up may outlive main.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

void forget(std::string_view name) {
  const std::lock_guard lock(state().mutex);
  state().inherited.erase(std::string(name));
}

}  // namespace

void join(Channel supervisor) {
  supervisor.receive(state().inherited);
  state().supervisor = std::move(supervisor);
}

pid_t owner_pid() { return state().supervisor.end() ? ::getppid() : ::getpid(); }

std::optional<std::string> find(std::string_view name) {
  const std::lock_guard lock(state().mutex);
  const auto found = state().inherited.find(name);
  return found != state().inherited.end() ? std::optional(found->second.text) : std::nullopt;
}

FileDescriptor take(std::string_view name) {
  const std::lock_guard lock(state().mutex);
  const auto found = state().inherited.find(name);
  return found != state().inherited.end() ? std::move(found->second.file) : FileDescriptor();
}

FileDescriptor take_or_make(std::string_view name, const std::function<FileDescriptor()>& make) {
  FileDescriptor file = take(name);
  if (file) return file;
  file = make();
  put(name, "", file.get());
  return file;
}

// A worker that went on without its keep could answer writes that nobody would inherit. But the
// supervisor's death kills it anyway.
void put(std::string_view name, std::string_view text, int fd) {
  forget(name);
  if (state().supervisor.end() && state().supervisor.send(name, text, fd) != 0) std::abort();
}

void drop(std::string_view name) {
  forget(name);
  if (state().supervisor.end() && state().supervisor.send_removal(name) != 0) std::abort();
}

void drop_untaken_files() {
  const std::lock_guard lock(state().mutex);
  std::erase_if(state().inherited, [](const auto& entry) {
    return entry.second.file && state().supervisor.send_removal(entry.first) == 0;
  });
}

void release(std::string_view name) {
  if (!state().is_handing_over) drop(name);
}

void begin_handing_over() { state().is_handing_over = true; }

}  // namespace gfraid::keep
