#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "base/file_descriptor.h"
#include "base/reactor.h"
#include "base/signal.h"
#include "frontend/nbd/encryption.h"
#include "frontend/nbd/protocol.h"
#include "frontend/nbd/stream.h"
#include "frontend/volume.h"

namespace gfraid::nbd {

inline constexpr size_t kMaxConnections = 128;

// For a unix socket, whose default send buffer holds only a fraction of one large request.
void enlarge_send_buffer(int socket);

// Gives each connection to the reactor that has the fewest. Its methods are called from a thread
// that is not a reactor, and its lists belong to the first reactor.
class Server {
 public:
  Server(Volume& volume, std::span<Reactor* const> reactors, std::string export_name);
  ~Server() { stop(Duration::zero()); }

  // With `encryption`, its clients must use that.
  void accept_from(FileDescriptor listener, std::shared_ptr<const Encryption> encryption = {});
  // For a client that starts with transmission, as the kernel's driver does.
  void serve_without_handshake(FileDescriptor socket);
  // Refuses new requests, and gives clients `grace` to take their replies and leave. Blocks until
  // the requests in flight have ended and every socket is closed.
  void stop(Duration grace);
  // The same, but clients are cut off, and hear of no error. So they can reconnect and try again.
  void hand_over();

  // See Frontend.
  std::vector<std::string> clients();

 private:
  Task<> start(Task<> task);
  Task<> accept_clients(FileDescriptor listener, std::shared_ptr<const Encryption> encryption);
  Task<> serve_client(FileDescriptor socket, Task<> connection);
  Task<> run_connection(int socket, std::shared_ptr<const Encryption> encryption);
  Task<> run_without_handshake(int socket);
  Task<> converse(Stream& stream, Handshake& handshake, Instant deadline);
  Task<std::vector<std::string>> list_clients() const;
  Task<> drain(Duration grace);
  Task<> hang_up();

  Volume& volume_;
  std::vector<Reactor*> reactors_;
  std::string export_name_;
  std::atomic<Phase> phase_ = Phase::serving;
  std::list<Reactor::Request*> polls_;  // One for each listener, while it waits.
  std::list<int> clients_;
  Signal client_left_;
  std::vector<size_t> connections_;  // For each reactor.
  TaskGroup tasks_;
};

}  // namespace gfraid::nbd
