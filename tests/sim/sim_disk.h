// A disk with a volatile cache, and every way of failing that the engine must survive.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/units.h"
#include "disk/disk.h"
#include "sim/world.h"

namespace gfraid::sim {

using Block = std::array<std::byte, kBlockBytes>;

enum class Fault {
  none,
  vanished,      // Every request fails, and it is seen to be gone.
  silent_cable,  // Every request fails, and that is all.
  full,          // Writes fail, perhaps halfway.
  failed_flush,  // Flushes fail, and lose the cache.
  unreadable,    // Reads fail, and writes work.
  hung,          // Requests wait until the fault is lifted, and only then take effect.
  sticky,        // Some requests wait like that, while the others pass them.
  slow,          // Every request takes ten times as long.
  starved,       // The host cannot start any request.
};

class SimDisk {
 public:
  SimDisk(World& world, DiskInfo info);

  const DiskInfo& info() const { return info_; }
  Duration latency = std::chrono::microseconds(200);  // At most, as a rule.
  Duration answer_delay{};                            // From when a read has its bytes.
  bool transfers_short = false;                       // Now and then.
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  uint64_t bytes_discarded = 0;
  uint64_t write_requests = 0;
  // Hears of each block that is about to be written.
  std::function<void(uint64_t offset, const Block& bytes)> on_write;
  // Says where the block that is meant for `offset` lands, if anywhere. The disk reports success.
  std::function<std::optional<uint64_t>(uint64_t offset)> divert_write;

  // As a process would.
  std::shared_ptr<Disk> open();
  bool is_open() const { return !handle_.expired(); }

  Fault fault() const { return world_.now() < fault_ends_ ? fault_ : Fault::none; }
  void set_fault(Fault fault);
  // One that passes by itself.
  void set_fault(Fault fault, Duration length);
  // A fault that lasts sets it, and nothing here clears it.
  bool may_be_dropped = false;

  // The process dies: its requests fail, and any write in flight may have reached the cache.
  void kill_process();
  // The same, but the writes in flight stay so until land_late_writes(), and keep the disk claimed.
  void kill_process_and_hold_writes();
  bool has_late_writes() const { return !late_writes_.empty(); }
  void land_late_writes();
  // Of the writes in the cache, each sector keeps any one or none.
  void lose_power();

  // Behind the engine's back. Damage lasts until the block is durably rewritten.
  const Block& peek(uint64_t offset) const;
  void poke(uint64_t offset, const Block& block);
  void flush_cache() { flush(serial_); }
  void fill_with_garbage(uint64_t begin, uint64_t end);
  void make_unreadable(uint64_t offset) { unreadable_.insert(offset); }
  // No rewrite cures this one.
  void ruin(uint64_t offset) { ruined_.insert(offset); }
  // A rewrite makes this one readable again, but wrong.
  void garble_when_written(uint64_t offset) { garbling_.insert(offset); }
  void corrupt(uint64_t offset, uint64_t least_bytes = 1);
  bool is_readable(uint64_t offset) const;
  bool is_settled(uint64_t offset) const { return !cache_.contains(offset); }
  bool is_damaged(uint64_t offset) const {
    return unreadable_.contains(offset) || corrupt_.contains(offset);
  }
  bool has_unreadable_blocks() const { return !unreadable_.empty(); }
  bool has_corrupt_blocks() const { return !corrupt_.empty(); }
  void truncate(uint64_t size_bytes) {
    info_.size_bytes = size_bytes;
    platter_.resize(std::max(platter_.size(), size_bytes / kBlockBytes));
  }
  void copy_from(const SimDisk& other) { platter_ = other.platter_; }

 private:
  class Handle;
  using Contents = std::shared_ptr<const Block>;  // Null for zeros.
  struct CachedWrite {
    Contents contents;
    uint64_t serial;
  };
  struct Pending {
    DiskRequest* request;
    uint64_t serial;  // Of the last write that had completed when it was made.
    bool abandoned = false;
    std::optional<uint32_t> crc;  // Of a write that was held up, when that began.
  };

  struct LateWrite {
    DiskCommand command;  // Without its parts.
    std::vector<Block> blocks;
  };

  Block garbage() const;
  void check_range(const DiskCommand& request) const;
  void submit(DiskRequest& request, bool abandoned);
  bool holds_up(Pending& pending);
  void complete(std::list<Pending>::iterator pending);
  int execute(const DiskCommand& request, uint64_t serial);
  int read(const DiskCommand& request, uint64_t length);
  void write(const DiskCommand& request, uint64_t length, bool durable);
  void flush(uint64_t serial);
  void make_durable(uint64_t offset, Contents contents);

  World& world_;
  DiskInfo info_;
  Fault fault_ = Fault::none;
  Instant fault_ends_;
  std::weak_ptr<Handle> handle_;
  std::list<Pending> pending_;
  std::vector<LateWrite> late_writes_;
  std::vector<Contents> platter_;
  std::map<uint64_t, std::vector<CachedWrite>> cache_;  // By offset, the oldest first.
  uint64_t serial_ = 0;
  std::set<uint64_t> unreadable_;
  std::set<uint64_t> ruined_;
  std::set<uint64_t> garbling_;
  std::set<uint64_t> corrupt_;
};

}  // namespace gfraid::sim
