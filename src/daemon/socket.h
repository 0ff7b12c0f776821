// The control socket, for its owner only. Every message is bounded in size and in time, so a client
// that stalls or floods costs the others nothing. When every connection is taken, the oldest one
// that has not yet sent its request is closed to make room.
#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <list>
#include <optional>
#include <string_view>
#include <thread>

#include "base/file_descriptor.h"
#include "daemon/messages.h"

namespace gfraid {

inline constexpr size_t kMaxControlConnections = 64;
inline constexpr std::chrono::seconds kControlTransferDeadline{5};
// Among the notes of a report, once the daemon has begun to stop.
inline constexpr std::string_view kStoppingNote = "it is stopping, and waits for its members";

class ControlServer {
 public:
  // Runs on the connection's own thread. What it throws becomes the reply's error.
  using Handler = std::function<Reply(const Request&)>;

  // Throws Error.
  ControlServer(std::filesystem::path path, Handler handler);
  // Removes the socket, and waits until the requests that have arrived are answered.
  ~ControlServer();

  // Destruction then leaves the socket, and new clients waiting on it, to the next worker.
  void leave_to_heir() { is_left_to_heir_ = true; }

 private:
  struct Connection {
    explicit Connection(FileDescriptor accepted) : socket(std::move(accepted)) {}
    ~Connection() {
      if (thread.joinable()) thread.join();
    }

    FileDescriptor socket;
    // Until the request arrives, or the connection is evicted.
    std::atomic<bool> is_awaited = true;
    std::atomic<bool> finished = false;
    std::thread thread;
  };

  void accept_clients();
  bool make_room();
  void answer(Connection& connection);

  const std::filesystem::path path_;
  const Handler handler_;
  FileDescriptor listener_;
  FileDescriptor beacon_;  // See beacon_of(). None if its name was taken.
  FileDescriptor stop_event_;
  bool is_left_to_heir_ = false;
  std::list<Connection> connections_;
  std::thread acceptor_;
};

// Nothing if no daemon listens there, or it went away without an answer. Throws Error if the
// answer takes longer than `deadline`.
std::optional<Reply> ask(const std::filesystem::path& socket_path, const Request& request,
                         std::chrono::seconds deadline);

}  // namespace gfraid
