// Listening sockets, which do not block, and a way to reach one. These functions throw Error.
#pragma once

#include <filesystem>
#include <string>

#include "base/file_descriptor.h"

namespace gfraid {

// The socket is for its owner only from its first moment, and its folder's path may be of any
// length. A socket that nobody listens on any more is replaced.
FileDescriptor listen_on_unix_socket(const std::filesystem::path& path);

// A blocking socket, or none if nobody listens there.
FileDescriptor connect_to_unix_socket(const std::filesystem::path& path);

struct TcpAddress {
  std::string host;
  std::string port;
};

// From HOST:PORT, with an IPv6 address in brackets.
TcpAddress parse_tcp_address(const std::string& address);
// Goes on with `earlier` if that has the same address. If not, it makes room, whoever else holds
// it.
FileDescriptor listen_on_tcp(const std::string& address, FileDescriptor earlier = {});

}  // namespace gfraid
