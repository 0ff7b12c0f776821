#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/buffer_pool.h"
#include "base/executor.h"
#include "disk/timing.h"
#include "format/geometry.h"
#include "gfraid/codec.h"
#include "metadata/host.h"

namespace gfraid {

enum class Consistency {
  fast,    // Whole new stripes skip the log.
  strict,  // Everything is logged.
};

// What a flush or FUA waits for.
enum class FlushMode {
  in_place,  // The data and its parity are in their places, where md would look for them.
  log,       // The data is in the intent log.
};

struct ArrayOptions {
  bool read_only = false;  // Nothing is written to any member. The log is redone in memory.
  Consistency consistency = Consistency::strict;
  std::optional<FlushMode> flush;  // By default in place, unless md cannot read the array anyway.
  bool verify = false;             // Check each row against its parities as it is read or updated.
  // For salvage: decode even from rows that are in doubt. Only if read-only.
  bool trusts_parity = false;
  // For salvage: where nothing fits a checksum, serve the block as it lies. Only if read-only.
  bool overrules_sums = false;
  Timing timing;
  // For rebuild, resync and scrub, on each member. Zero for no limit.
  uint64_t task_bytes_per_second = 0;
};

// How the buffer pool is divided. Each share has permits of its own, so none can starve another.
struct MemoryPlan {
  uint32_t buffer_bytes = 0;
  uint32_t max_payload_bytes = 0;
  size_t payload_buffers = 0;    // For requests in the frontends.
  size_t read_buffers = 0;       // For reads alone, when waiting writes hold all payload buffers.
  size_t own_buffers = 0;        // Each shard's extra payloads, for small requests on its executor.
  size_t cache_buffers = 0;      // For each shard's cached writes.
  size_t scratch_buffers = 0;    // For each shard's parities and old data.
  size_t reserve_buffers = 0;    // Each shard's extra scratch, for clients' reads alone.
  size_t decoded_buffers = 0;    // For what each shard has decoded ahead of a degraded stream.
  size_t sum_pages = 0;          // Of the checksum table. They are not in the pool.
  uint64_t stripes_per_run = 0;  // Consecutive stripes that belong to one shard.
  size_t shards = 0;

  // Divides about `cache_bytes`, or a default that suits the geometry if that is zero. Uses fewer
  // shards if memory is short. Throws Error, naming the minimum, if there is too little for one.
  static MemoryPlan make(const Geometry& geometry, uint64_t cache_bytes, size_t max_shards);

  // Whether each shard has the least that such stripes need.
  bool suits(const Geometry& geometry) const;

  // With room for the Handover. Throws Error.
  std::unique_ptr<BufferPool> make_pool(SharedMemory::With with = SharedMemory::With::heir) const;

  size_t total_buffers() const {
    return payload_buffers + read_buffers +
           shards *
               (own_buffers + cache_buffers + scratch_buffers + reserve_buffers + decoded_buffers);
  }
};

// What an array runs on. All of it must outlive the array.
struct Platform {
  MemoryPlan plan;
  // plan.shards of them. The first is the *home executor*, which also runs the array-wide work.
  std::vector<Executor*> shards;
  BufferPool* pool = nullptr;  // From plan.make_pool().
  Codec* codec = nullptr;
  Host* host = nullptr;
  // To take over from a worker that has died: all of its pool's file. Only Array::open() uses it.
  std::optional<std::span<std::byte>> inherited;
};

}  // namespace gfraid
