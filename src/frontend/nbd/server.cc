#include "frontend/nbd/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "base/keep.h"
#include "base/log.h"
#include "frontend/frontend.h"
#include "frontend/listener.h"
#include "frontend/nbd/connection.h"

namespace gfraid {
namespace nbd {
namespace {

constexpr Duration kAcceptRetryDelay = std::chrono::milliseconds(100);

void tune(int socket) {
  int family = 0;
  socklen_t size = sizeof(family);
  getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
  if (family == AF_UNIX) return enlarge_send_buffer(socket);
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
}

}  // namespace

// It keeps to the host's cap even as root. SO_SNDBUFFORCE needs a capability that the service
// lacks, and would make a daemon that is started by hand faster than the installed one.
void enlarge_send_buffer(int socket) {
  const int wanted_bytes = kMiB;
  setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &wanted_bytes, sizeof(wanted_bytes));

  int doubled_bytes = 0;  // Linux grants twice as much, for its bookkeeping.
  socklen_t size = sizeof(doubled_bytes);
  if (getsockopt(socket, SOL_SOCKET, SO_SNDBUF, &doubled_bytes, &size) != 0) return;
  static std::atomic_flag has_advised;
  if (doubled_bytes / 2 >= wanted_bytes || has_advised.test_and_set()) return;
  log::info(
      "the host caps a socket's send buffer at {} KiB, which can slow large requests over NBD; "
      "raise the cap with: sysctl net.core.wmem_max={}",
      doubled_bytes / 2 / kKiB, wanted_bytes);
}

Server::Server(Volume& volume, std::span<Reactor* const> reactors, std::string export_name)
    : volume_(volume),
      reactors_(reactors.begin(), reactors.end()),
      export_name_(std::move(export_name)),
      connections_(reactors.size()) {
  GFRAID_CHECK(!reactors.empty());
}

void Server::accept_from(FileDescriptor listener, std::shared_ptr<const Encryption> encryption) {
  reactors_.front()->run(start(accept_clients(std::move(listener), std::move(encryption))));
}

void Server::serve_without_handshake(FileDescriptor socket) {
  Task<> connection = run_without_handshake(socket.get());
  reactors_.front()->run(start(serve_client(std::move(socket), std::move(connection))));
}

std::vector<std::string> Server::clients() { return reactors_.front()->run(list_clients()); }

Task<std::vector<std::string>> Server::list_clients() const {
  std::vector<std::string> peers(clients_.size());
  std::ranges::transform(clients_, peers.begin(), describe_peer);
  co_return peers;
}

void Server::stop(Duration grace) {
  if (phase_ == Phase::serving) reactors_.front()->run(drain(grace));
}

void Server::hand_over() {
  if (phase_ == Phase::serving) reactors_.front()->run(hang_up());
}

Task<> Server::hang_up() {
  for (const int client : clients_) ::shutdown(client, SHUT_RDWR);
  co_await drain(Duration::zero());
}

Task<> Server::start(Task<> task) {
  tasks_.spawn(std::move(task));
  co_return;
}

Task<> Server::accept_clients(FileDescriptor listener,
                              std::shared_ptr<const Encryption> encryption) {
  bool refusing = false;  // A run of refusals is logged once.
  while (phase_ == Phase::serving) {
    // Unlike io_uring's accept, a poll takes no client that the next worker should have had.
    Reactor::Request poll;
    io_uring_prep_poll_add(poll.sqe(), listener.get(), POLLIN);
    const auto entry = polls_.insert(polls_.end(), &poll);
    co_await poll;
    polls_.erase(entry);
    if (phase_ != Phase::serving) break;
    FileDescriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    const Errno error = socket ? 0 : errno;
    if (error == EAGAIN || error == ECONNABORTED) continue;
    if (socket && clients_.size() < kMaxConnections) {
      refusing = false;
      Task<> connection = run_connection(socket.get(), encryption);
      tasks_.spawn(serve_client(std::move(socket), std::move(connection)));
      continue;
    }
    if (!std::exchange(refusing, true)) {
      log::warning("refusing NBD clients: {}",
                   socket ? fmt::format("the limit of {} connections is reached", kMaxConnections)
                          : describe_errno(error));
    }
    if (!socket) co_await sleep_for(kAcceptRetryDelay);
  }
}

Task<> Server::serve_client(FileDescriptor socket, Task<> connection) {
  tune(socket.get());
  const auto entry = clients_.insert(clients_.end(), socket.get());
  // The reactor with the fewest connections. Ties go to the last, since the first also does the
  // array's housekeeping.
  const size_t index =
      connections_.rend() - std::min_element(connections_.rbegin(), connections_.rend()) - 1;
  ++connections_[index];
  co_await on(*reactors_[index], std::move(connection));
  --connections_[index];
  clients_.erase(entry);
  client_left_.notify_all();
}

// With TLS the conversation goes on over a pair of sockets, whose far end is relayed to the client.
Task<> Server::run_connection(int socket, std::shared_ptr<const Encryption> encryption) {
  const Instant deadline = Executor::current().now() + kHandshakeLimit;
  Stream stream(socket, phase_);
  Handshake handshake(export_name_, volume_.info(), encryption != nullptr);
  co_await converse(stream, handshake, deadline);

  std::array<int, 2> ends{};
  if (!handshake.starts_tls() ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    co_return;
  }
  const FileDescriptor near_end(ends[0]);
  const FileDescriptor far_end(ends[1]);
  Stream inside(near_end.get(), phase_);
  Stream plain(far_end.get(), phase_);
  handshake.resume_inside_tls();
  TaskGroup conversation;
  conversation.spawn(converse(inside, handshake, deadline));
  co_await encryption->relay(stream, plain, deadline);
  plain.hang_up();
  co_await conversation.join();
}

Task<> Server::run_without_handshake(int socket) {
  Stream stream(socket, phase_);
  Connection connection(stream, volume_, Terms());
  co_await connection.transmit();
}

Task<> Server::converse(Stream& stream, Handshake& handshake, Instant deadline) {
  const bool is_there = co_await shake_hands(stream, handshake, deadline);
  if (is_there && handshake.succeeded()) {
    Connection connection(stream, volume_, handshake.terms());
    co_await connection.transmit();
  }
  if (!is_there || !handshake.starts_tls()) stream.hang_up();
}

Task<> Server::drain(Duration grace) {
  phase_ = Phase::stopping;
  for (Reactor::Request* poll : polls_) poll->cancel();
  const Executor& executor = Executor::current();
  const Instant deadline = executor.now() + grace;
  while (!clients_.empty() && executor.now() < deadline) {
    co_await client_left_.wait_for(deadline - executor.now());
  }
  phase_ = Phase::closing;
  for (const int client : clients_) ::shutdown(client, SHUT_RD);
  co_await tasks_.join();
}

}  // namespace nbd

namespace {

constexpr std::string_view kKeptSocket = "nbd socket";
constexpr std::string_view kKeptTcpSocket = "nbd tcp socket";

class NbdFrontend final : public Frontend {
 public:
  NbdFrontend(Volume& volume, std::span<Reactor* const> reactors, const NbdOptions& options)
      : server_(volume, reactors, options.export_name), grace_(options.grace_at_stop) {
    FileDescriptor tcp;
    if (options.tcp_address) {
      tcp = listen_on_tcp(*options.tcp_address, keep::take(kKeptTcpSocket));
      keep::put(kKeptTcpSocket, "", tcp.get());
    }
    server_.accept_from(keep_listening(kKeptSocket, options.socket_path));
    socket_path_ = options.socket_path;
    if (tcp) server_.accept_from(std::move(tcp), options.encryption);
  }
  ~NbdFrontend() override { stop(); }

  void stop() override {
    if (socket_path_.empty()) return;
    keep::drop(kKeptSocket);
    keep::drop(kKeptTcpSocket);
    ::unlink(std::exchange(socket_path_, {}).c_str());
    server_.stop(grace_);
  }
  void hand_over() override {
    socket_path_.clear();
    server_.hand_over();
  }
  bool in_use() const override { return false; }
  std::vector<std::string> clients() override { return server_.clients(); }

 private:
  nbd::Server server_;
  Duration grace_;
  std::filesystem::path socket_path_;
};

}  // namespace

std::unique_ptr<Frontend> serve_nbd(Volume& volume, std::span<Reactor* const> reactors,
                                    const NbdOptions& options) {
  return std::make_unique<NbdFrontend>(volume, reactors, options);
}

}  // namespace gfraid
