// What the actors of one simulation share.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/log.h"
#include "sim/oracle.h"
#include "sim/rig.h"

namespace gfraid::sim {

// How often each kind of thing has happened.
using Tally = std::map<std::string, uint64_t>;

struct Stage {
  Rig& rig;
  Dice& dice;
  Oracle oracle;
  Tally& tally;

  // The disks that are known to be good active members. The actors break others freely, and these
  // only as far as the parities allow.
  std::set<SimDisk*> sound;
  // Those of them with a block that is on record as wrong. A cut can keep that on record though a
  // write has mended the block.
  std::set<const SimDisk*> distrusted;
  bool has_had_corruption = false;

  int most_data_members = 0;  // Zero unless the admin is to reshape the array.
  int lives_with_no_reshape = 0;
  bool is_reshaping = false;  // As of the last status.
  // Under "fast": a cut may have torn stripes that are not yet resynced, and a member has been lost
  // meanwhile. Blocks may then read as errors until they are written again.
  bool may_be_torn = false;
  bool may_have_lost_blocks = false;

  // Of the present life of the daemon:
  bool has_crashed = false;  // Whatever the engine says now, nobody hears it.
  bool cable_is_pulled = false;
  bool is_winding_down = false;
  bool is_in_long_trouble = false;  // It may cost members, so nothing else is broken meanwhile.
  bool reads_may_fail = false;      // A glitch has lasted about as long as reads wait for one.
  std::map<Uuid, SimDisk*> in_service;

  bool awaits_reshape() const { return most_data_members > 0 && !is_reshaping; }
  bool is_over() const { return has_crashed || is_winding_down; }

  void count(const std::string& what) const {
    ++tally[what];
    log::debug("sim: {}", what);
  }

  // How many more members may be lost. Finding a corrupt block takes two parities.
  int margin() const {
    int margin = static_cast<int>(sound.size()) - rig.geometry.data_members;
    for (const SimDisk* disk : rig.disks) {
      margin -= disk->has_unreadable_blocks() ? 1 : 0;
      margin -= disk->has_corrupt_blocks() ? 2 : static_cast<int>(distrusted.count(disk));
    }
    return margin;
  }

  SimDisk& any_sound_disk() const {
    std::vector<SimDisk*> choices;
    for (SimDisk* disk : rig.disks) {
      if (sound.contains(disk)) choices.push_back(disk);
    }
    return *dice.pick(choices);
  }

  void lose(SimDisk& disk) {
    sound.erase(&disk);
    note_loss();
  }

  void note_loss() {
    oracle.note_member_loss();
    may_have_lost_blocks |= may_be_torn;
  }
};

}  // namespace gfraid::sim
