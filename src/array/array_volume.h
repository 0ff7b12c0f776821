#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "array/options.h"
#include "array/shard.h"
#include "frontend/volume.h"

namespace gfraid {

// The volume: it hands each part of a request to the shard that owns it.
class ArrayVolume final : public Volume {
 public:
  ArrayVolume(const Platform& platform, const ArrayOptions& options, Metadata& metadata,
              Journal& journal, CorruptionLog& corruption_log);

  const VolumeInfo& info() const override { return info_; }
  Task<Payload> allocate(uint64_t offset, uint32_t length) override;
  Task<Payload> allocate_to_read(uint64_t offset, uint32_t length) override;
  Task<Errno> read(Payload& payload) override;
  Task<Errno> write(Payload payload, bool fua) override;
  Task<Errno> write_zeroes(uint64_t offset, uint64_t length, bool fua,
                           bool may_deallocate) override;
  Task<Errno> discard(uint64_t offset, uint64_t length, bool fua) override;
  Task<Errno> flush() override;

  Task<RepairResult> repair(uint64_t slice, RepairMode mode, ReadRetries& retries);
  Task<> write_back_idle();
  // Waits for the shards' background work.
  Task<> drain();

  uint64_t requests() const { return requests_; }
  uint64_t bytes_written() const { return bytes_written_; }

 private:
  size_t shard_index(uint64_t slice) const { return slice / slices_per_run_ % shards_.size(); }
  RecycledVector<RecycledVector<PlacedPiece>> split_by_shard(Payload& payload) const;
  void check_bounds(const Payload& payload) const;
  Task<Errno> read_on_shards(Payload& payload);
  // Runs a method of every shard, each on its own executor.
  template <class... Args>
  Task<> on_every_shard(Task<> (Shard::*method)(Args...), Args... args);

  Range stripes_to_deallocate(Range bytes) const;
  Task<Errno> deallocate(Range bytes);
  Task<Errno> zero_held_slices(Range slices);
  Task<Errno> forget_doubts(Range rows);
  Task<Errno> write_zero_payloads(Range bytes);

  const MemberSet& members_;
  DirtyMap& regions_;
  LostBytes& lost_;
  Doubts& doubts_;
  Ledger& ledger_;
  Flusher& flusher_;
  Journal& journal_;
  BufferPool& pool_;
  const Geometry geometry_;  // Its parity count may be out of date.
  const uint64_t slices_per_run_;
  VolumeInfo info_;
  Semaphore payload_space_;
  Semaphore read_reserve_;
  Semaphore deallocating_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::atomic<uint64_t> requests_ = 0;
  std::atomic<uint64_t> bytes_written_ = 0;
};

}  // namespace gfraid
