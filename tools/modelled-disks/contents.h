// The bytes of one disk, as a sparse file in memory.
#pragma once

#include <cstdint>

#include "base/file_descriptor.h"

namespace gfraid::modelled {

// Making or copying one throws Error if memory or descriptors have run out.
class Contents {
 public:
  // All zeros.
  explicit Contents(int64_t size_bytes);

  int fd() const { return file_.get(); }
  int64_t size_bytes() const { return size_bytes_; }
  // Holes stay holes.
  Contents copy() const;

 private:
  FileDescriptor file_;
  int64_t size_bytes_;
};

}  // namespace gfraid::modelled
