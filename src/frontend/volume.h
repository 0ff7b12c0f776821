// All that a frontend knows of an array: a block device with a volatile write cache.
#pragma once

#include <cstdint>
#include <vector>

#include "base/error.h"
#include "base/task.h"
#include "frontend/payload.h"

namespace gfraid {

struct VolumeInfo {
  uint64_t size_bytes = 0;
  uint32_t sector_bytes = 0;       // Every offset and length is a multiple of this.
  uint32_t chunk_bytes = 0;        // The least I/O worth aligning to.
  uint32_t stripe_bytes = 0;       // The best size and alignment for a write.
  uint64_t unit_bytes = 0;         // A discard frees only whole, aligned units. Whole stripes.
  uint32_t max_payload_bytes = 0;  // The limit on one read or write.
  bool read_only = false;
  bool rotational = false;
};

struct Extent {
  enum class Kind {
    data,
    hole,   // Unused, so it reads as zeros. The members may hold other bytes, which md would show.
    zeros,  // Unused, and the members hold zeros too.
  };

  uint64_t length = 0;
  Kind kind = Kind::data;

  bool operator==(const Extent&) const = default;
};

// Any executor may call these, many at once. Ranges are not empty, are aligned to sectors and lie
// within the volume, and a read-only volume is only read and flushed: the frontend checks that.
//
// A read returns every write that completed before it began. With `fua`, a change completes only
// when it is durable.
class Volume {
 public:
  virtual ~Volume() = default;

  virtual const VolumeInfo& info() const = 0;

  // Waits in line for buffers, which all clients share. To rule out deadlock, the payloads that a
  // caller already holds must get released whether or not this call returns.
  virtual Task<Payload> allocate(uint64_t offset, uint32_t length) = 0;
  // Like allocate(), but may use a reserve, so that a read gets past writes that hold all the
  // shared buffers while they wait for a disk.
  virtual Task<Payload> allocate_to_read(uint64_t offset, uint32_t length) {
    return allocate(offset, length);
  }

  virtual Task<Errno> read(Payload& payload) = 0;
  virtual Task<Errno> write(Payload payload, bool fua) = 0;
  // With `may_deallocate`, the members may give up the space.
  virtual Task<Errno> write_zeroes(uint64_t offset, uint64_t length, bool fua,
                                   bool may_deallocate) = 0;
  // A hint. Afterwards each sector holds its old contents or zeros.
  virtual Task<Errno> discard(uint64_t offset, uint64_t length, bool fua) = 0;
  // Makes durable every change that has completed, whoever made it.
  virtual Task<Errno> flush() = 0;

  // Describes the range from its start, in 1 to `most` extents, which may end before the range
  // does. Every write that has completed shows as data.
  virtual Task<std::vector<Extent>> extents(uint64_t /*offset*/, uint64_t length, size_t /*most*/) {
    co_return std::vector<Extent>(1, {length});
  }
};

}  // namespace gfraid
