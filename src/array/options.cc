#include "array/options.h"

#include <algorithm>

#include "base/error.h"
#include "metadata/sum_cache.h"
#include "stripe/handover.h"

namespace gfraid {
namespace {

constexpr uint32_t kMaxPayloadBytes = 32 * kMiB;
// Large enough that a request seldom spans two shards, and small enough that a stream uses all.
constexpr uint64_t kRunBytes = 4 * kMiB;
// A logged stream costs a spinning disk two seeks and a seal for each cacheful, so the default
// cache grows with the members, whatever the number of shards.
constexpr uint64_t kBytesForEachMember = 48 * kMiB;
// The most that a buffer in use ties up on the heap: a cache entry, or a request's coroutines.
constexpr uint64_t kBookkeepingBytes = 4 * kKiB;
constexpr uint64_t kLeastSumPages = 64;

// A sequential writer's stripe must fit in the quarter of the cache that is never evicted.
size_t least_cache_buffers(const Geometry& geometry) {
  return 4 * geometry.stripe_bytes() / geometry.slice_width_bytes();
}

// For eight parities, since they can be added while the array runs.
size_t least_scratch_buffers(const Geometry& geometry) {
  return geometry.data_members + 2 * kMaxParityChunks;
}

}  // namespace

MemoryPlan MemoryPlan::make(const Geometry& geometry, uint64_t cache_bytes, size_t max_shards) {
  const uint32_t width = geometry.slice_width_bytes();
  MemoryPlan plan{.buffer_bytes = width,
                  .max_payload_bytes = kMaxPayloadBytes,
                  .payload_buffers = kMaxPayloadBytes / width + 1,
                  .stripes_per_run = divide_up(kRunBytes, geometry.stripe_bytes())};

  const size_t least_cache = least_cache_buffers(geometry);
  const size_t least_scratch = least_scratch_buffers(geometry);
  const size_t least_shard = least_cache + least_scratch;
  if (cache_bytes == 0) {
    const uint64_t shard_bytes = std::max<uint64_t>(2048, 2 * least_shard) * width;
    cache_bytes = std::max(std::clamp(geometry.slots() * kBytesForEachMember, 256 * kMiB, kGiB),
                           2 * uint64_t{kMaxPayloadBytes} + max_shards * shard_bytes);
  }
  size_t spare = cache_bytes / width;
  if (spare < plan.payload_buffers + least_shard) {
    throw Error("a cache of {} MiB is too small for this array; configure at least {} MiB",
                cache_bytes / kMiB, divide_up((plan.payload_buffers + least_shard) * width, kMiB));
  }

  spare -= plan.payload_buffers;
  plan.shards = std::clamp<size_t>(spare / least_shard, 1, max_shards);
  spare -= plan.shards * least_shard;
  plan.sum_pages = std::max(spare / 16 * width / SumCache::kPageBytes, kLeastSumPages);
  spare = (spare - spare / 16) * width / (width + kBookkeepingBytes);
  plan.read_buffers = spare / 32;
  plan.payload_buffers += spare / 16 - plan.read_buffers;
  const size_t extra = (spare - spare / 16) / plan.shards;
  plan.own_buffers = plan.reserve_buffers = plan.decoded_buffers = extra / 16;
  plan.scratch_buffers = least_scratch + extra / 4;
  plan.cache_buffers = least_cache + extra - extra / 4 - 3 * (extra / 16);
  GFRAID_CHECK(plan.total_buffers() * width <= cache_bytes);
  return plan;
}

bool MemoryPlan::suits(const Geometry& geometry) const {
  return cache_buffers >= least_cache_buffers(geometry) &&
         scratch_buffers >= least_scratch_buffers(geometry);
}

std::unique_ptr<BufferPool> MemoryPlan::make_pool(SharedMemory::With with) const {
  return std::make_unique<BufferPool>(buffer_bytes, total_buffers(),
                                      Handover::bytes_for(shards, cache_buffers), with);
}

}  // namespace gfraid
