// What Linux md would see in a stopped array, and do to it. The tests under a real kernel keep this
// honest.
#pragma once

#include <vector>

#include "sim/oracle.h"
#include "sim/rig.h"

namespace gfraid::sim {

// With a true checksum, and no signature.
void write_superblock_as_md(SimDisk& disk, Block block);

class MdStandIn {
 public:
  // Assembles from the rig's disks by their superblocks alone.
  explicit MdStandIn(Rig& rig);

  // Every slot has a member that md takes for in sync.
  bool is_whole() const;
  const Geometry& geometry() const { return geometry_; }
  bool is_clean() const { return !dirty_; }
  // Whole, or clean and without one member.
  bool would_start() const;
  const std::vector<SimDisk*>& members() const { return members_; }

  // P5: the members that md trusts hold every flushed byte, and an array that it takes for clean
  // has true parity.
  void check(const Oracle& oracle) const;

  // As md would on a whole array: overwrites a block, resyncs, and stops cleanly.
  void write(uint64_t volume_offset, const Block& block);

 private:
  SimDisk* member_at(uint64_t slice, int position) const;
  Block data_at(uint64_t offset, int position) const;
  Block parity_of(uint64_t offset, int parity) const;

  Rig& rig_;
  Geometry geometry_;              // As the superblocks have it.
  std::vector<SimDisk*> members_;  // By slot; null where there is none.
  MdSuperblock newest_;
  bool dirty_ = false;
};

}  // namespace gfraid::sim
