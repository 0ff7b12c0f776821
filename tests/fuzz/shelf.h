// Arrays on disks in memory, for the targets that read what disks hold.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "assembly/examine.h"
#include "fuzz/input.h"
#include "metadata/metadata.h"
#include "sim/world.h"

namespace gfraid::fuzz {

inline constexpr uint64_t kDataOffset = kMiB;
inline constexpr uint64_t kDataBytes = 80 * kKiB;
inline constexpr uint64_t kLogBytes = 96 * kKiB;

using Block = std::array<std::byte, kBlockBytes>;

// Sparse, so that it can claim any size. A request that is unaligned or out of bounds aborts.
struct MemoryDisk final : Disk {
  const DiskInfo& info() const override { return facts; }
  void submit(DiskRequest& request) override;
  Presence presence() const override { return Presence::whole; }

  void read(uint64_t offset, std::span<std::byte> bytes) const;
  void write(uint64_t offset, std::span<const std::byte> bytes);

  sim::World* world = nullptr;
  DiskInfo facts;
  std::map<uint64_t, Block> blocks;  // By offset.
  RangeSet changed;                  // By requests.
};

class Shelf final : public Host {
 public:
  // Holds a new array, of a shape that `input` chooses.
  explicit Shelf(Input& input);
  // With copies of the disks.
  Shelf(const Shelf& other);

  // A disk goes away, is cloned or changes its size.
  void meddle(Input& input);
  // All of them, or any subset.
  std::vector<MemoryDisk*> choose(Input& input) const;
  std::vector<DeviceMetadata> examine();

  // Replays the log as a start does, and checks what that wrote. Then calls `inspect`. False if the
  // start is refused.
  bool start(const Assembly& assembly, bool read_only,
             const std::function<void(const Metadata&)>& inspect = {});

  sim::World world{1};
  std::vector<std::shared_ptr<MemoryDisk>> disks;

 private:
  Shelf(int data_members, int parity_members, bool rotating);
  static const Shelf& sample(size_t index);
  void add(MemoryDisk disk);
  void check_what_was_written(const Metadata& metadata);

  uint64_t random() override { return world.dice.next(); }
  int64_t unix_time() override { return 1'800'000'000; }
  void report(const Event& /*event*/) override {}
  std::optional<Mark> load_last_mark(const Uuid& /*array_uuid*/) override { return std::nullopt; }
  Task<std::string> store_last_mark(const Label& /*label*/) override { co_return ""; }
  Task<std::string> save_block(int slot, uint64_t volume_offset,
                               std::span<const std::byte> bytes) override;
};

// Leaves the disk's md superblock, if it has one, as md would: unsigned, with a valid checksum.
void seal_as_md(MemoryDisk& disk);

// Assembles the array by its labels and starts it. False if either is refused.
bool assemble_and_start(Shelf& shelf, const std::vector<DeviceMetadata>& devices, bool force,
                        bool read_only);

}  // namespace gfraid::fuzz
