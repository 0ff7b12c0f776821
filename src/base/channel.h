// A socket between two processes, over which named items go: some text, and perhaps a descriptor.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/file_descriptor.h"

namespace gfraid {

struct Item {
  std::string text;
  FileDescriptor file;
};
using Items = std::map<std::string, Item, std::less<>>;

class Channel {
 public:
  // Of a name and its text. More is cut off.
  static constexpr size_t kMostTextBytes = 8192;

  Channel() = default;
  explicit Channel(FileDescriptor end) : end_(std::move(end)) {}
  // Throws Error.
  static std::pair<Channel, Channel> make_pair();

  const FileDescriptor& end() const { return end_; }

  // What is sent arrives even if the sender dies next. These fail if the other end is closed.
  Errno send(std::string_view name, std::string_view text = "", int fd = -1) const;
  Errno send_removal(std::string_view name) const;

  // Applies all that has arrived to `items`, in order. False once nothing more can come.
  bool receive(Items& items) const;
  // The same, but waits until something arrives.
  bool await(Items& items) const;

 private:
  Errno send_message(std::string_view message, int fd) const;

  FileDescriptor end_;
};

}  // namespace gfraid
