#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "base/log.h"
#include "sim/rig.h"

namespace gfraid::sim {

// A running array on simulated disks, full of random data, behind calls that block.
class FilledArray {
 public:
  explicit FilledArray(const Shape& shape = {}, uint64_t seed = 1,
                       void (*ration)(MemoryPlan&) = nullptr)
      : FilledArray(shape, seed, Blank{}) {
    start();
    write(0, contents.size());
    stop();
    if (ration != nullptr) ration(rig.plan);
    start();
  }

  World world;
  Rig rig;
  std::vector<SimDisk*> disks;  // By slot, as created.
  Bytes contents;               // What it should hold.

  void start(bool force = false) { world.run(rig.start(force)); }
  void stop() { EXPECT_EQ(world.run(rig.stop()), 0); }
  void restart() {
    stop();
    start();
  }
  void cut_power() { crash(true); }
  void kill() { crash(false); }
  // The next start takes over.
  void kill_worker() {
    const std::shared_ptr<Bytes> bequest = rig.kill_worker();
    crash(false);
    rig.inherited = bequest;
  }
  void move_to_another_host() { rig.host.newest_mark.reset(); }
  void wait(Duration duration) { world.run(sleep_for(duration)); }
  void wait_for_tasks() { world.run(rig.wait_for_tasks()); }
  void scrub(RepairMode mode = RepairMode::heal) {
    world.run(rig.array->scrub(mode));
    wait_for_tasks();
  }

  ArrayStatus status() const { return rig.array->status(); }
  // The active one, if the slot has several.
  MemberStatus status_of(int slot) const {
    const std::vector<MemberStatus> members = status().members;
    return *std::ranges::find(members, slot,
                              [](const MemberStatus& one) { return one.record.slot; });
  }
  MemberRecord member(int slot) const { return status_of(slot).record; }

  void unplug(int slot) { std::erase(rig.disks, disks[slot]); }
  void plug(SimDisk& disk) { rig.disks.push_back(&disk); }
  DeviceMetadata plug_new_disk() {
    plug(rig.new_disk());
    return world.run(Rig::examine(*rig.disks.back()));
  }

  SimDisk& add_spare() {
    world.run(rig.add(plug_new_disk()));
    return *rig.disks.back();
  }

  // Onto a new disk, which takes the old one's place in `disks`.
  void rebuild(int slot, bool force = false) {
    world.run(rig.array->fail(member(slot).uuid, force));
    unplug(slot);
    disks[slot] = &add_spare();
    wait_for_tasks();
    EXPECT_EQ(status().state, ArrayState::healthy);
  }
  void restart_without(int slot) {
    stop();
    unplug(slot);
    start();
  }
  // Lets it catch up.
  void restart_with(int slot) {
    stop();
    plug(*disks[slot]);
    start();
    wait_for_tasks();
  }

  // Random bytes.
  void write(uint64_t offset, size_t length, bool fua = true) {
    const Bytes bytes = rig.random_bytes(length);
    std::ranges::copy(bytes, &contents[offset]);
    EXPECT_EQ(world.run(rig.write(offset, bytes, fua)), 0);
  }
  void flush() { EXPECT_EQ(world.run(rig.array->volume().flush()), 0); }
  // Fails the test if it reads, but reads wrong.
  Errno read(uint64_t offset, size_t length) {
    Bytes bytes(length);
    const Errno error = world.run(rig.read(offset, bytes));
    EXPECT_TRUE(error != 0 || std::equal(bytes.begin(), bytes.end(), &contents[offset])) << offset;
    return error;
  }
  Errno read_all() { return read(0, contents.size()); }

  // The next four are of a slice's first row.
  int slot_of(uint64_t slice, int position) const { return rig.geometry.slot_of(slice, position); }
  Errno read_block(uint64_t slice, int position) {
    return read(rig.geometry.volume_offset(slice, position), kBlockBytes);
  }
  void write_block(uint64_t slice, int position) {
    write(rig.geometry.volume_offset(slice, position), kBlockBytes);
  }
  void spoil(uint64_t slice, int position) const {
    disk_of(slice, position)
        .fill_with_garbage(disk_offset(slice), disk_offset(slice) + kBlockBytes);
  }

  // In the world's time.
  template <class Action>
  Duration time_of(Action action) {
    const Instant began = world.now();
    action();
    return world.now() - began;
  }

  // Of a slice's first row.
  SimDisk& disk_of(uint64_t slice, int position) const {
    return *disks[rig.geometry.slot_of(slice, position)];
  }
  uint64_t disk_offset(uint64_t slice) const {
    return rig.data_offset + slice * rig.geometry.slice_width_bytes();
  }

  // The sum over the members that it was made with.
  uint64_t total(uint64_t SimDisk::* count) const {
    uint64_t sum = 0;
    for (const SimDisk* disk : disks) sum += disk->*count;
    return sum;
  }
  // The blocks that those members get at offsets within `area`, while `action` runs.
  template <class Action>
  int blocks_written(Range area, Action action) {
    int count = 0;
    for (SimDisk* disk : disks) {
      disk->on_write = [&](uint64_t offset, const Block&) {
        count += area.contains(offset) ? 1 : 0;
      };
    }
    action();
    for (SimDisk* disk : disks) disk->on_write = nullptr;
    return count;
  }

  bool has_reported(Event::Kind kind) const {
    return std::ranges::count(rig.host.events, kind, &Event::kind) > 0;
  }

 protected:
  struct Blank {};

  // Neither started nor filled.
  FilledArray(const Shape& shape, uint64_t seed, Blank /*tag*/) : world(seed), rig(world, shape) {
    log::set_level(log::Level::off);
    disks = rig.disks;
    contents.resize(rig.geometry.size_bytes());
  }

 private:
  void crash(bool loses_power) {
    rig.crash(loses_power);
    world.run(rig.stop());
    world.drain();
  }
};

}  // namespace gfraid::sim
