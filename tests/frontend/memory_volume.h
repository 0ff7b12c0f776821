#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "base/units.h"
#include "frontend/request.h"
#include "frontend/volume.h"

namespace gfraid {

// A volume in memory, with no more buffers than its largest request needs. It aborts if a frontend
// breaks the contract of Volume.
class MemoryVolume final : public Volume {
 public:
  static constexpr uint64_t kNowhere = UINT64_MAX;
  static constexpr VolumeInfo kDefaults{.size_bytes = 64 * kMiB,
                                        .sector_bytes = 512,
                                        .chunk_bytes = 64 * kKiB,
                                        .stripe_bytes = 512 * kKiB,
                                        .unit_bytes = 512 * kKiB,
                                        .max_payload_bytes = 32 * kMiB};

  explicit MemoryVolume(const VolumeInfo& info);

  const VolumeInfo& info() const override { return info_; }
  Task<Payload> allocate(uint64_t offset, uint32_t length) override;
  Task<Errno> read(Payload& payload) override;
  Task<Errno> write(Payload payload, bool fua) override;
  Task<Errno> write_zeroes(uint64_t offset, uint64_t length, bool fua,
                           bool may_deallocate) override;
  Task<Errno> discard(uint64_t offset, uint64_t length, bool fua) override;
  Task<Errno> flush() override;
  // Sectors of zeros count as `zeros` in the first half of the volume, and as `hole` in the second.
  Task<std::vector<Extent>> extents(uint64_t offset, uint64_t length, size_t most) override;

  // The latest request to arrive, such as "write 4096+512 fua".
  std::string last_request() const;

  std::atomic<uint64_t> bad_offset = kNowhere;   // Requests that cover it fail with EIO.
  std::atomic<uint64_t> held_offset = kNowhere;  // Requests wait for as long as they cover it.
  std::atomic<unsigned> held_requests = 0;
  std::atomic<unsigned> allocations = 0;
  std::atomic<unsigned> flushes = 0;
  std::atomic<unsigned> fua_requests = 0;

 private:
  Task<Errno> admit(BlockRequest request);
  std::span<std::byte> range(uint64_t offset, uint64_t length);

  const VolumeInfo info_;
  BufferPool pool_;
  Semaphore budget_;
  mutable std::mutex mutex_;
  std::vector<std::byte> bytes_;
  BlockRequest last_;
};

}  // namespace gfraid
