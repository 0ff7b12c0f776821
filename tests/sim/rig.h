// The real engine on simulated disks: what the simulator and the engine's tests both stand on.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "array/array.h"
#include "assembly/create.h"
#include "sim/sim_codec.h"
#include "sim/sim_disk.h"

namespace gfraid::sim {

using Bytes = std::vector<std::byte>;

class SimHost final : public Host {
 public:
  struct SavedBlock {
    int slot;
    uint64_t volume_offset;
    Bytes bytes;
  };

  explicit SimHost(World& world) : world_(world) {}

  uint64_t random() override { return world_.dice.next(); }
  int64_t unix_time() override { return world_.now().time_since_epoch() / std::chrono::seconds(1); }
  void report(const Event& event) override { events.push_back(event); }
  Task<std::string> save_block(int slot, uint64_t volume_offset,
                               std::span<const std::byte> bytes) override;
  std::optional<Mark> load_last_mark(const Uuid& /*array_uuid*/) override { return newest_mark; }
  Task<std::string> store_last_mark(const Label& label) override;

  std::optional<Mark> newest_mark;
  bool can_store_mark = true;
  bool can_save_blocks = true;
  std::vector<Event> events;
  std::vector<SavedBlock> saved_blocks;

 private:
  World& world_;
};

// The newer of its two copies, read behind the engine's back.
std::optional<LabelCopy> label_on(const SimDisk& disk);

struct Shape {
  int data_members = 4;
  int parity_members = 2;
  uint32_t chunk_bytes = 16 * kKiB;
  Layout layout = Layout::md;
  uint64_t stripes = 16;
  uint64_t stripes_per_region = 2;
  uint64_t log_bytes = 256 * kKiB;
  uint32_t sector_bytes = kSectorBytes;
  bool rotational = false;
  bool zeroes_cheaply = true;  // If not, the disks start full of garbage.
  bool discards = false;       // Those that cannot zero cheaply.
  uint64_t stripes_per_unit = 1;
  int table_copies = 0;  // Of the checksums. Zero for none.
  uint32_t sums_per_page = kMaxSumsPerPage;
  bool has_room_after_data = true;  // For checksums that are added later.
};

class Rig {
 public:
  static constexpr Duration kTick = std::chrono::milliseconds(20);

  // Creates the array, on `disks` in the order of their slots.
  Rig(World& the_world, const Shape& shape, size_t shards = 2);
  ~Rig();

  World& world;
  SimHost host;
  SimCodec codec;
  Geometry geometry;  // As created, or last followed. It never has the parities that were added.
  Range map_bytes;    // Where the map of used space lies on each disk, as created.
  uint64_t data_offset;
  MemoryPlan plan;  // Its shares may shrink between starts.
  ArrayOptions options;
  std::vector<SimDisk*> disks;       // Those that are plugged in.
  SimDisk* table_disk = nullptr;     // For checksums that lie elsewhere, if it is plugged in.
  std::unique_ptr<Array> array;      // While it runs.
  std::shared_ptr<Bytes> inherited;  // For the next start, which resets it if it succeeds.

  // Full of garbage, and not plugged in.
  SimDisk& new_disk();
  DiskInfo info_of_new_disk() const;
  SimDisk& disk_at(const std::string& path) const;
  const std::vector<std::unique_ptr<SimDisk>>& every_disk() const { return every_disk_; }

  static Task<std::vector<DeviceMetadata>> examine(std::vector<SimDisk*> which);
  static Task<DeviceMetadata> examine(SimDisk& disk);
  Task<> start(bool force = false);
  Task<> start(Assembly assembly);
  Task<Errno> stop();
  // Takes note of a reshape.
  void follow(const ArrayStatus& status);

  // All of them, and those to come, so that an array can use about `bytes` more of each.
  void enlarge_disks(uint64_t bytes);

  // The engine lives on, cut off from the disks, until it is stopped.
  void crash(bool loses_power);
  // The same, but the writes in flight have not landed yet. Returns what the heir will inherit.
  std::shared_ptr<Bytes> kill_worker();
  // On every disk. The next start takes all space for used, and resyncs it.
  void destroy_map() const;
  // Where the disk has its share of the checksums, by its own label. Empty if it has none.
  Range share_on(const SimDisk& disk) const;
  Task<> move_table_to_new_disk();

  Task<> add(DeviceMetadata device) const;
  Task<> wait_for_tasks() const;

  Task<Errno> write(uint64_t offset, std::span<const std::byte> bytes, bool fua = false) const;
  Task<Errno> read(uint64_t offset, std::span<std::byte> bytes) const;
  Bytes random_bytes(size_t size) const;

 private:
  SimDisk& make_disk(bool has_garbage);

  const Shape shape_;
  uint64_t disk_bytes_;
  std::vector<std::unique_ptr<SimDisk>> every_disk_;
  std::unique_ptr<BufferPool> pool_;
};

}  // namespace gfraid::sim
