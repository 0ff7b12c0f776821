#include "base/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace gfraid {
namespace {

// A message is a name; and unless it is a removal, a NUL and the text.
struct Message {
  Message(char* bytes, size_t size) : part{bytes, size} {}

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

FileDescriptor file_of(const msghdr& header) {
  int fd = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header))
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return FileDescriptor(fd);
}

}  // namespace

std::pair<Channel, Channel> Channel::make_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot make a socket: {}", describe_errno(errno));
  }
  return {Channel(FileDescriptor(ends[0])), Channel(FileDescriptor(ends[1]))};
}

Errno Channel::send(std::string_view name, std::string_view text, int fd) const {
  return send_message(std::string(name).append(1, '\0').append(text), fd);
}

Errno Channel::send_removal(std::string_view name) const { return send_message(name, -1); }

Errno Channel::send_message(std::string_view message, int fd) const {
  std::string bytes(message.substr(0, kMostTextBytes));
  Message out(bytes.data(), bytes.size());
  cmsghdr* rights = CMSG_FIRSTHDR(&out.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (fd < 0) out.header.msg_controllen = 0;
  return TEMP_FAILURE_RETRY(::sendmsg(end_.get(), &out.header, MSG_NOSIGNAL)) < 0 ? errno : 0;
}

bool Channel::receive(Items& items) const {
  std::array<char, kMostTextBytes> bytes{};
  while (true) {
    Message in(bytes.data(), bytes.size());
    const ssize_t size = ::recvmsg(end_.get(), &in.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == ECONNRESET) continue;  // What the other end had sent is still there.
    if (size <= 0) return size < 0 && errno == EAGAIN;
    const std::string_view message(bytes.data(), static_cast<size_t>(size));
    const size_t name_end = message.find('\0');
    const std::string name(message.substr(0, name_end));
    if (name_end == std::string_view::npos) {
      items.erase(name);
    } else {
      items[name] = {std::string(message.substr(name_end + 1)), file_of(in.header)};
    }
  }
}

bool Channel::await(Items& items) const {
  pollfd watched{.fd = end_.get(), .events = POLLIN};
  TEMP_FAILURE_RETRY(::poll(&watched, 1, -1));
  return receive(items);
}

}  // namespace gfraid
