#include "sim/map_damage.h"

#include <algorithm>

namespace gfraid::sim {

// A resync would fold a corrupt block into the parity.
void MapDamage::prepare_start() {
  if (stage_.dice.one_in(16) && !stage_.sound.empty() &&
      std::ranges::none_of(stage_.rig.disks, &SimDisk::has_corrupt_blocks)) {
    damage();
  }
  if (damaged_.empty() || has_intact_copy()) return;
  stage_.oracle.note_map_lost();
  stage_.count("starts that may find no map");
}

void MapDamage::damage() {
  Dice& dice = stage_.dice;
  const SimDisk* spared = dice.one_in(4) ? nullptr : &stage_.any_sound_disk();
  for (SimDisk* disk : stage_.rig.disks) {
    const std::optional<LabelCopy> own = label_on(*disk);
    if (!own || own->label.map.bytes == 0) continue;
    if (disk == spared || (spared != nullptr && dice.one_in(4))) continue;
    disk->fill_with_garbage(own->label.map_offset(), own->label.metadata_end());
    damaged_.insert(disk);
  }
  stage_.count("damaged maps");
}

// A disk that was sound when the array was last looked at may have been replaced since.
bool MapDamage::has_intact_copy() const {
  std::optional<Label> newest;
  std::vector<Uuid> intact;
  for (SimDisk* disk : stage_.rig.disks) {
    const std::optional<LabelCopy> own = label_on(*disk);
    if (!own) continue;
    if (!newest || own->label.rank() > newest->rank()) newest = own->label;
    if (stage_.sound.contains(disk) && !damaged_.contains(disk)) intact.push_back(own->member_uuid);
  }
  return newest && std::ranges::any_of(newest->members, [&](const MemberRecord& member) {
           return member.state == MemberState::active &&
                  std::ranges::count(intact, member.uuid) > 0;
         });
}

}  // namespace gfraid::sim
