#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "array/gate.h"
#include "array/options.h"
#include "array/shard.h"
#include "frontend/volume.h"

namespace gfraid {

// The volume: it hands each part of a request to the shard that owns it.
class ArrayVolume final : public Volume {
 public:
  static constexpr Range kEverySlice{0, ~uint64_t{0}};

  ArrayVolume(const Platform& platform, const ArrayOptions& options, Metadata& metadata,
              Journal& journal, Allocator& allocator, IntentLog& intents, Handover& handover,
              CorruptionLog& corruption_log);

  const VolumeInfo& info() const override { return *info_; }
  Task<Payload> allocate(uint64_t offset, uint32_t length) override;
  Task<Payload> allocate_to_read(uint64_t offset, uint32_t length) override;
  Task<Errno> read(Payload& payload) override;
  Task<Errno> write(Payload payload, bool fua) override;
  Task<Errno> write_zeroes(uint64_t offset, uint64_t length, bool fua,
                           bool may_deallocate) override;
  Task<Errno> discard(uint64_t offset, uint64_t length, bool fua) override;
  Task<Errno> flush() override;
  Task<std::vector<Extent>> extents(uint64_t offset, uint64_t length, size_t most) override;

  FlushMode flush_mode() const { return flush_mode_; }
  // Makes every completed write durable in place, whatever the flush mode.
  Task<Errno> flush_in_place();
  // Takes a write from the intent log, or from a dead worker, at a start. A read-only volume keeps
  // it in memory.
  Task<Errno> replay(uint64_t offset, std::span<const std::byte> bytes);
  // While set, a write that has to give up is dropped, and does not halt the array.
  void drop_stuck_writes(bool drops) { drops_stuck_writes_ = drops; }
  Task<> write_back_intents();

  // Writes back `slices`, and then keeps them from being changed or repaired until release(). The
  // caller holds the permit until then.
  Task<Permit> hold(Range slices);
  Task<> release() { return on_every_shard(&Shard::release); }

  // For a reshape:
  Gate& gate() { return gate_; }
  std::span<const std::unique_ptr<Shard>> shards() const { return shards_; }
  Shard& shard_of(uint64_t slice) const { return *shards_[shard_index(slice)]; }
  SliceHistory& history() { return history_; }

  // Makes info() follow the label. What it returned before stays valid.
  void take_new_shape();

  Task<RepairResult> repair(uint64_t slice, RepairMode mode, ReadRetries& retries);
  Task<> write_back_idle(bool with_intents);
  // Waits for the shards' background work.
  Task<> drain();

  uint64_t requests() const { return requests_.total(); }
  uint64_t bytes_written() const { return bytes_written_.total(); }

 private:
  enum class Deallocation {
    free,            // Only whole units, whatever the members then hold.
    zero_data,       // All stripes that hold data, and the members get zeros there.
    zero_everything  // Unused stripes too, since md must find zeros in them.
  };

  size_t shard_index(uint64_t slice) const { return slice / slices_per_run_ % shards_.size(); }
  RecycledVector<RecycledVector<PlacedPiece>> split_by_shard(Payload& payload) const;
  void check_bounds(const Payload& payload) const;
  std::optional<size_t> own_shard_index() const;
  std::optional<Permit> try_own_space(size_t buffers);
  Task<Errno> read_from_shards(Payload& payload);
  Task<Errno> read_on_shards(Payload& payload);
  Task<Errno> read_with_replayed(Payload& payload);
  Task<bool> write_through_here(std::span<const PlacedPiece> pieces);
  Task<Errno> make_durable();
  Task<Errno> claim_and_sync();
  Task<Errno> sync();
  // Runs a method of every shard, each on its own executor.
  template <class... Args>
  Task<> on_every_shard(Task<> (Shard::*method)(Args...), Args... args) {
    TaskGroup group;
    for (const auto& shard : shards_) group.spawn(on(shard->executor(), (*shard.*method)(args...)));
    co_await group.join();
  }

  // In volume_space.cc:
  Task<Errno> deallocate(Range bytes, Deallocation how, RangeSet& rest);
  Task<Errno> deallocate_stripes(Range slices, Deallocation how);
  Task<Errno> deallocate_step(Range slices, Deallocation how);
  Task<Errno> zero_held_slices(Range slices, Deallocation how);
  Task<Errno> forget_doubts(Range rows);
  Task<Errno> write_missing_zeros(Range bytes);
  Task<Errno> write_zero_payloads(Range bytes);
  Task<RangeSet> list_data_outside_used_space(Range bytes, Geometry geometry);
  Task<std::vector<Extent>> list_extents(Range bytes, Geometry geometry, size_t most);

  const MemberSet& members_;
  DirtyMap& regions_;
  LostBytes& lost_;
  Doubts& doubts_;
  SpaceMap& space_;
  const Checksums& checksums_;
  Ledger& ledger_;
  Flusher& flusher_;
  Journal& journal_;
  Allocator& allocator_;
  IntentLog& intents_;
  BufferPool& pool_;
  const uint64_t slices_per_run_;
  const FlushMode flush_mode_;
  std::deque<VolumeInfo> infos_;
  std::atomic<const VolumeInfo*> info_;
  Gate gate_;
  std::atomic<bool> drops_stuck_writes_ = false;
  SliceHistory history_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::map<uint64_t, std::array<std::byte, kSectorBytes>> replayed_;  // By offset, if read-only.

  struct alignas(128) OwnSpace : Semaphore {
    using Semaphore::Semaphore;
  };
  std::deque<OwnSpace> own_spaces_;  // By shard.
  alignas(128) Semaphore payload_space_;
  Semaphore read_reserve_;
  Semaphore deallocating_;
  StripedCount requests_;
  StripedCount bytes_written_;
};

}  // namespace gfraid
