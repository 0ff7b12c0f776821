#include "frontend/listener.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "base/keep.h"
#include "base/log.h"

namespace gfraid {
namespace {

FileDescriptor make_socket(int family) {
  FileDescriptor socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) throw Error("cannot make a socket: {}", describe_errno(errno));
  return socket;
}

// An address has room for 107 bytes, so a longer path is reached through its open folder.
sockaddr_un unix_address(const std::filesystem::path& path, const FileDescriptor& folder) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string name = path.string();
  if (name.size() >= sizeof(address.sun_path)) {
    name = fmt::format("/proc/self/fd/{}/{}", folder.get(), path.filename().string());
  }
  if (name.size() >= sizeof(address.sun_path)) {
    throw Error("cannot listen on {}: its last part is too long for a socket", path.string());
  }
  name.copy(address.sun_path, name.size());
  return address;
}

void remove_stale_socket(const std::filesystem::path& path, const sockaddr_un& address) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) {
    throw Error("cannot listen on {}: it exists and is not a socket; move it away", path.string());
  }
  const FileDescriptor probe = make_socket(AF_UNIX);
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ||
      errno == EAGAIN) {
    throw Error("cannot listen on {}: another program does; stop that first", path.string());
  }
  if (errno == ECONNREFUSED) unlink(path.c_str());
}

bool is_bound_to(const FileDescriptor& socket, const addrinfo& wanted) {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  return getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
         size == wanted.ai_addrlen && std::memcmp(&address, wanted.ai_addr, size) == 0;
}

// Calls bind() or connect().
bool use_abstract_name(const FileDescriptor& socket, const std::string& name,
                       int (*call)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0;
}

std::optional<ucred> credentials_of_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  const bool is_known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return is_known ? std::optional(peer) : std::nullopt;
}

bool bind_even_if_absent(const FileDescriptor& socket, const addrinfo& address,
                         const std::string& name) {
  if (bind(socket.get(), address.ai_addr, address.ai_addrlen) == 0) return true;
  if (errno != EADDRNOTAVAIL) return false;
  log::warning("this machine has no address {} at present; clients can connect once it has", name);
  const int on = 1;
  return setsockopt(socket.get(), IPPROTO_IP, IP_FREEBIND, &on, sizeof(on)) == 0 &&
         bind(socket.get(), address.ai_addr, address.ai_addrlen) == 0;
}

bool is_port(const std::string& text) {
  uint16_t port = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, port).ptr == end && port != 0;
}

}  // namespace

FileDescriptor listen_on_unix_socket(const std::filesystem::path& path) {
  const std::filesystem::path parent = path.has_parent_path() ? path.parent_path() : ".";
  const FileDescriptor folder(open(parent.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) throw Error("cannot listen in {}: {}", parent.string(), describe_errno(errno));
  const sockaddr_un address = unix_address(path, folder);
  remove_stale_socket(path, address);

  // Linux gives the file the mode that the socket has when it is bound.
  FileDescriptor socket = make_socket(AF_UNIX);
  if (fchmod(socket.get(), S_IRUSR | S_IWUSR) != 0 ||
      bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0) {
    throw Error("cannot listen on {}: {}", path.string(), describe_errno(errno));
  }
  return socket;
}

FileDescriptor connect_to_unix_socket(const std::filesystem::path& path) {
  const FileDescriptor folder(open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (folder) {
    const sockaddr_un address = unix_address(path, folder);
    FileDescriptor socket = make_socket(AF_UNIX);
    if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 &&
        fcntl(socket.get(), F_SETFL, 0) == 0) {
      return socket;
    }
  }
  if (errno == ENOENT || errno == ECONNREFUSED) return {};
  throw Error("cannot connect to {}: {}", path.string(), describe_errno(errno));
}

FileDescriptor keep_listening(std::string_view kept_name, const std::filesystem::path& path) {
  FileDescriptor socket = keep::take(kept_name);
  if (std::error_code ignored; socket && std::filesystem::is_socket(path, ignored)) return socket;
  try {
    if (socket) make_directories(path.parent_path(), 0700);
    socket = listen_on_unix_socket(path);
    keep::put(kept_name, "", socket.get());
  } catch (const Error& error) {
    if (!socket) throw;
    log::warning("{}", error.what());
  }
  return socket;
}

FileDescriptor listen_on_abstract_socket(const std::string& name) {
  FileDescriptor socket = make_socket(AF_UNIX);
  if (use_abstract_name(socket, name, bind) && listen(socket.get(), SOMAXCONN) == 0) return socket;
  return {};
}

FileDescriptor connect_to_abstract_socket(const std::string& name) {
  FileDescriptor socket = make_socket(AF_UNIX);
  if (use_abstract_name(socket, name, connect) && is_peer_this_user(socket) &&
      fcntl(socket.get(), F_SETFL, 0) == 0) {
    return socket;
  }
  return {};
}

bool is_peer_this_user(const FileDescriptor& socket) {
  const std::optional<ucred> peer = credentials_of_peer(socket.get());
  return peer && peer->uid == geteuid();
}

std::string describe_peer(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  std::array<char, NI_MAXHOST> host{};
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
      address.ss_family != AF_UNIX) {
    getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), nullptr, 0,
                NI_NUMERICHOST);
    return host.data();
  }
  const pid_t pid = credentials_of_peer(socket).value_or(ucred()).pid;
  return fmt::format("{} (pid {})",
                     read_attribute(fmt::format("/proc/{}/comm", pid)).value_or("unknown"), pid);
}

TcpAddress parse_tcp_address(const std::string& address) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  const std::string port = colon == std::string::npos ? "" : address.substr(colon + 1);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || !is_port(port)) {
    throw Error("'{}' is not a TCP address; write it as 127.0.0.1:10809 or [::1]:10809", address);
  }
  return {host, port};
}

FileDescriptor listen_on_tcp(const std::string& address, FileDescriptor earlier) {
  const auto [host, port] = parse_tcp_address(address);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &first); error != 0) {
    throw Error("cannot listen on {}: {}", address, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found(first, freeaddrinfo);

  if (earlier && is_bound_to(earlier, *found) && listen(earlier.get(), SOMAXCONN) == 0)
    return earlier;
  if (earlier) shutdown(earlier.get(), SHUT_RDWR);
  FileDescriptor socket = make_socket(found->ai_family);
  const int on = 1;
  if (setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      !bind_even_if_absent(socket, *found, host) || listen(socket.get(), SOMAXCONN) != 0) {
    throw Error("cannot listen on {}: {}; configure another address", address,
                describe_errno(errno));
  }
  return socket;
}

}  // namespace gfraid
