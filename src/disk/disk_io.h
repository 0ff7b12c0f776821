// One request to a disk. It holds on to its memory, so whoever made it may stop waiting for it.
#pragma once

#include <cerrno>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/buffer_pool.h"
#include "base/error.h"
#include "base/range_set.h"
#include "base/recycled.h"
#include "base/units.h"
#include "disk/disk.h"

namespace gfraid {

// After either error, the disk may still read or write the request's memory, at any time.
inline constexpr Errno kOverdue = ETIME;        // The deadline passed.
inline constexpr Errno kAbandoned = ECANCELED;  // Patience ran out, or the queue was closed.

// Caps one request, so that it can meet its deadline on a device that zeroes by writing.
inline constexpr uint64_t kMaxZeroingBytes = kGiB;
// The same, where zeros have to be written out or read.
inline constexpr uint64_t kZeroWriteBytes = 256 * kKiB;

// The most buffers that the kernel takes in one request.
inline constexpr size_t kMaxParts = 1024;

enum class Priority {
  urgent,      // A client is waiting.
  write_back,  // Of cached writes.
  background,  // Rebuild, resync, scrub and repair.
};

// How long the caller waits for a read. Only a read whose blocks can be decoded from other members
// instead may be *impatient*, that is, anything but `endless`.
enum class Patience {
  endless,
  until_silent,  // Until the disk has stopped answering altogether.
  brief,         // Until it has taken far longer than reads of the other members do.
};

// Whole blocks for metadata, zeroed at first. Copies share the memory.
class Blocks {
 public:
  Blocks() = default;
  explicit Blocks(size_t bytes);
  explicit Blocks(std::span<const std::byte> contents);
  // Up to kZeroWriteBytes that all callers share, so they must not be changed.
  static Blocks zeros(size_t bytes);

  std::span<std::byte> bytes() const { return {memory_.get(), size_}; }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
};

class DiskIo {
 public:
  using Operation = DiskCommand::Operation;

  // A flush, a zeroing, or a transfer that is yet to be appended to.
  explicit DiskIo(Operation operation, uint64_t offset = 0, uint64_t length = 0)
      : operation_(operation), offset_(offset), length_(length) {}
  DiskIo(Operation operation, uint64_t offset, Blocks blocks);
  DiskIo(Operation operation, uint64_t offset, const Buffer& buffer, Range bytes);
  DiskIo(DiskIo&&) = default;

  Priority priority = Priority::urgent;
  Patience patience = Patience::endless;
  bool may_merge = true;

  // Extends a read or write, to at most kMaxParts.
  void append(const Buffer& buffer, Range bytes);
  // Merges `next` into this request, if it begins where this one ends and the two are compatible.
  bool absorb(DiskIo& next);
  // Advances past the `bytes` that a short transfer has moved. Some must remain.
  void skip(size_t bytes);

  DiskCommand command() const { return {operation_, offset_, length_, parts_}; }

 private:
  Operation operation_;
  uint64_t offset_;
  uint64_t length_ = 0;
  RecycledVector<iovec> parts_;
  RecycledVector<Pin> pins_;
  Blocks blocks_;
};

}  // namespace gfraid
