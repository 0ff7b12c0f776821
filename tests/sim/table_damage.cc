#include "sim/table_damage.h"

namespace gfraid::sim {

std::vector<SimDisk*> TableDamage::holders() const {
  std::vector<SimDisk*> disks = stage_.rig.disks;
  if (stage_.rig.table_disk != nullptr) disks.push_back(stage_.rig.table_disk);
  return disks;
}

void TableDamage::strike() {
  const int choice = stage_.dice.between(0, 5);
  if (choice == 0) return destroy();
  if (choice < 3) return scribble(*stage_.dice.pick(holders()));
  old_.empty() ? take_copy() : put_back_old_copy();
}

void TableDamage::scribble(SimDisk& disk) {
  const Range share = stage_.rig.share_on(disk);
  for (uint64_t at = share.begin; at < share.end; at += kBlockBytes) {
    if (stage_.dice.one_in(3)) disk.fill_with_garbage(at, at + kBlockBytes);
  }
  stage_.count("damaged shares of the checksums");
}

void TableDamage::destroy() {
  const bool spares_headers = stage_.dice.one_in(2);
  for (SimDisk* disk : holders()) {
    const Range share = stage_.rig.share_on(*disk);
    disk->fill_with_garbage(share.begin + (spares_headers ? kBlockBytes : 0), share.end);
  }
  stage_.count("destroyed tables of checksums");
}

void TableDamage::take_copy() {
  for (SimDisk* disk : holders()) {
    OldShare& share = old_.emplace_back(OldShare{disk, stage_.rig.share_on(*disk)});
    for (uint64_t at = share.bytes.begin; at < share.bytes.end; at += kBlockBytes) {
      share.blocks.push_back(disk->peek(at));
    }
  }
}

void TableDamage::put_back_old_copy() {
  for (const OldShare& share : std::exchange(old_, {})) {
    if (stage_.rig.share_on(*share.disk) != share.bytes) continue;
    for (size_t i = 0; i < share.blocks.size(); ++i) {
      share.disk->poke(share.bytes.begin + i * kBlockBytes, share.blocks[i]);
    }
  }
  stage_.count("old tables of checksums put back");
}

}  // namespace gfraid::sim
