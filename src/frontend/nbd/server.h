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

  void accept_from(FileDescriptor listener);
  // For a client that starts with transmission, as the kernel's driver does.
  void serve_without_handshake(FileDescriptor socket);
  // Refuses new requests, and gives clients `grace` to take their replies and leave. Blocks until
  // the requests in flight have ended and every socket is closed.
  void stop(Duration grace);
  // The same, but clients are cut off, and hear of no error. So they can reconnect and try again.
  void hand_over();

 private:
  Task<> start(Task<> task);
  Task<> accept_clients(FileDescriptor listener);
  Task<> serve_client(FileDescriptor socket, bool handshake);
  Task<> run_connection(int socket, bool handshake);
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
