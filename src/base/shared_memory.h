// Memory that can be a file, so that another process can read it once this one has died. It holds
// clients' data, and so stays out of core dumps and of children.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/file_descriptor.h"
#include "base/range_set.h"

namespace gfraid {

class SharedMemory {
 public:
  struct Part {
    std::span<std::byte> bytes;
    uint64_t file_offset = 0;
  };

  enum class With { nobody, heir };

  // These throw Error.
  explicit SharedMemory(With with);
  // Adds zeros, and maps them. The caller unmaps them.
  Part extend(size_t bytes);

  // None if it is shared with nobody.
  const FileDescriptor& file() const { return file_; }

 private:
  FileDescriptor file_;
  uint64_t size_bytes_ = 0;
};

// A file gets huge pages only this way, which allocates all of the Part at once.
void use_huge_pages(std::span<std::byte> part, size_t threads);

// Frees the whole huge pages of a MappedFile that lie outside `needed`, which are offsets.
void free_all_but(std::span<std::byte> file, const RangeSet& needed);

// The whole file of some SharedMemory.
class MappedFile {
 public:
  // Throws Error.
  explicit MappedFile(const FileDescriptor& file);
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace gfraid
