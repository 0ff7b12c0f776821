#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>
#include <vector>

#include "frontend/payload.h"

namespace gfraid {

// Scattered memory for vectored I/O, which is used up from the front.
class Segments {
 public:
  void clear();
  void append(std::span<const std::byte> bytes);
  void append(const Payload& payload);

  // As many of the remaining segments as one system call takes.
  std::span<iovec> next();
  bool empty() const { return first_ == segments_.size(); }

  // Each of these consumes that many bytes from the front. At least as many must remain.
  void advance(size_t bytes);
  void fill_from(std::span<const std::byte> bytes);
  void drain_into(std::span<std::byte> bytes);

 private:
  std::span<std::byte> take_up_to(size_t bytes);

  std::vector<iovec> segments_;
  size_t first_ = 0;
};

}  // namespace gfraid
