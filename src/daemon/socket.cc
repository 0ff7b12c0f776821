#include "daemon/socket.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/keep.h"
#include "base/log.h"
#include "base/text.h"
#include "base/threads.h"
#include "daemon/run_lock.h"
#include "frontend/listener.h"

namespace gfraid {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kTooManyClients = "the daemon has too many clients; try again";
constexpr std::string_view kKeptSocket = "control socket";
constexpr std::string_view kKeptBeacon = "beacon";

FileDescriptor make_event() {
  FileDescriptor event(::eventfd(0, EFD_CLOEXEC));
  if (!event) throw Error("cannot make an eventfd: {}; raise ulimit -n", describe_errno(errno));
  return event;
}

bool becomes_ready(int fd, short events, Clock::time_point deadline) {
  for (auto now = Clock::now(); now < deadline; now = Clock::now()) {
    pollfd watched{.fd = fd, .events = events};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
    if (::poll(&watched, 1, static_cast<int>(left.count())) > 0) return true;
  }
  return false;
}

// Gives up quietly: the other side learns of it from the missing end of line.
void send_line(int fd, std::string_view line) {
  const Clock::time_point deadline = Clock::now() + kControlTransferDeadline;
  while (!line.empty() && becomes_ready(fd, POLLOUT, deadline)) {
    const ssize_t sent = ::send(fd, line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN) return;
    if (sent > 0) line.remove_prefix(static_cast<size_t>(sent));
  }
}

// Nothing if the other side hangs up first.
std::optional<std::string> receive_line(int fd, size_t limit_bytes, std::chrono::seconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  std::string line;
  std::array<char, 16384> buffer{};
  while (becomes_ready(fd, POLLIN, deadline)) {
    const ssize_t got = ::recv(fd, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN) continue;
    if (got <= 0) return std::nullopt;
    const std::string_view piece(buffer.data(), static_cast<size_t>(got));
    const size_t end = piece.find('\n');
    line += piece.substr(0, end);
    if (line.size() > limit_bytes) {
      throw Error("a control message is longer than the limit of {}", format_size(limit_bytes));
    }
    if (end != std::string_view::npos) return line;
  }
  throw Error("nothing came over the control socket for {}; see the daemon's log",
              format_duration(patience));
}

}  // namespace

ControlServer::ControlServer(std::filesystem::path path, Handler handler)
    : path_(std::move(path)),
      handler_(std::move(handler)),
      listener_(keep_listening(kKeptSocket, path_)),
      beacon_(keep::take_or_make(
          kKeptBeacon,
          [this] { return listen_on_abstract_socket(beacon_of(path_.parent_path())); })),
      stop_event_(make_event()),
      acceptor_(new_thread(&ControlServer::accept_clients, this)) {}

ControlServer::~ControlServer() {
  if (!is_left_to_heir_) {
    keep::drop(kKeptSocket);
    keep::drop(kKeptBeacon);
    ::unlink(path_.c_str());
  }
  ::eventfd_write(stop_event_.get(), 1);
  acceptor_.join();
  for (const Connection& connection : connections_) ::shutdown(connection.socket.get(), SHUT_RD);
}

void ControlServer::accept_clients() {
  while (true) {
    std::array<pollfd, 3> watched{
        {{stop_event_.get(), POLLIN}, {listener_.get(), POLLIN}, {beacon_.get(), POLLIN}}};
    ::poll(watched.data(), watched.size(), -1);
    if (watched[0].revents != 0) return;
    connections_.remove_if([](const Connection& connection) { return connection.finished.load(); });
    const bool is_beacon = watched[1].revents == 0;
    FileDescriptor socket(::accept4(watched[is_beacon ? 2 : 1].fd, nullptr, nullptr, SOCK_CLOEXEC));
    if (socket && is_beacon && !is_peer_this_user(socket)) continue;
    if (!socket) {
      // Out of descriptors, most likely, and the client is still waiting.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    } else if (connections_.size() >= kMaxControlConnections && !make_room()) {
      send_line(socket.get(), encode(Reply{.error = kTooManyClients}));
    } else {
      Connection& connection = connections_.emplace_back(std::move(socket));
      try {
        connection.thread = new_thread(&ControlServer::answer, this, std::ref(connection));
      } catch (const ThreadShortage& error) {
        log::warning("a control client was sent away: {}", error.what());
        send_line(connection.socket.get(), encode(Reply{.error = error.what()}));
        connections_.pop_back();
      }
    }
  }
}

bool ControlServer::make_room() {
  for (auto connection = connections_.begin(); connection != connections_.end(); ++connection) {
    if (!connection->is_awaited.exchange(false)) continue;
    ::shutdown(connection->socket.get(), SHUT_RD);
    connections_.erase(connection);
    return true;
  }
  return false;
}

void ControlServer::answer(Connection& connection) {
  const int fd = connection.socket.get();
  try {
    const auto line = receive_line(fd, kMaxRequestBytes, kControlTransferDeadline);
    if (!connection.is_awaited.exchange(false)) throw Error("{}", kTooManyClients);
    if (line) send_line(fd, encode(handler_(decode_request(*line))));
  } catch (const std::exception& error) {
    send_line(fd, encode(Reply{.error = printable(error.what())}));
  }
  ::shutdown(fd, SHUT_RDWR);
  connection.finished = true;
}

std::optional<Reply> ask(const std::filesystem::path& socket_path, const Request& request,
                         std::chrono::seconds deadline) {
  FileDescriptor socket = connect_to_unix_socket(socket_path);
  if (std::error_code ignored; !socket && !std::filesystem::exists(socket_path, ignored)) {
    socket = connect_to_abstract_socket(beacon_of(socket_path.parent_path()));
  }
  if (!socket) return std::nullopt;
  send_line(socket.get(), encode(request));
  const std::optional<std::string> line = receive_line(socket.get(), kMaxReplyBytes, deadline);
  if (!line) return std::nullopt;
  return decode_reply(*line);
}

}  // namespace gfraid
