// Listening sockets, which do not block, and a way to reach one. These functions throw Error.
#pragma once

#include <filesystem>
#include <string>

#include "base/file_descriptor.h"

namespace gfraid {

// The socket is for its owner only from its first moment, and its folder's path may be of any
// length. A socket that nobody listens on any more is replaced.
FileDescriptor listen_on_unix_socket(const std::filesystem::path& path);

// The socket that the keep has under that name, or else a new one, which goes into the keep. A kept
// one whose file has been deleted is replaced, if that can be done.
FileDescriptor keep_listening(std::string_view kept_name, const std::filesystem::path& path);

// These two are in the abstract namespace, where no file can be deleted, and any user can listen or
// connect. The first gives none if the name is taken, and the second unless this user listens
// there.
FileDescriptor listen_on_abstract_socket(const std::string& name);
FileDescriptor connect_to_abstract_socket(const std::string& name);
bool is_peer_this_user(const FileDescriptor& socket);

// "qemu-system-x86 (pid 1234)", or an address.
std::string describe_peer(int socket);

// A blocking socket, or none if nobody listens there.
FileDescriptor connect_to_unix_socket(const std::filesystem::path& path);

struct TcpAddress {
  std::string host;
  std::string port;
};

// From HOST:PORT, with an IPv6 address in brackets.
TcpAddress parse_tcp_address(const std::string& address);
// The address need not be this machine's yet, since arrays start before the network.
// Goes on with `earlier` if that has the same address. If not, it makes room, whoever else holds
// it.
FileDescriptor listen_on_tcp(const std::string& address, FileDescriptor earlier = {});

}  // namespace gfraid
