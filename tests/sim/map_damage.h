#pragma once

#include <set>

#include "sim/stage.h"

namespace gfraid::sim {

// Destroys copies of the map of used space between two lives. One intact copy on an active member
// must be enough. Without one, only space that reads as zeros may change.
class MapDamage {
 public:
  explicit MapDamage(Stage& stage) : stage_(stage) {}

  // Once the disks for the next start are chosen.
  void prepare_start();
  // A start mends the copy of every active member.
  void note_start() { damaged_.clear(); }

 private:
  void damage();
  bool has_intact_copy() const;

  Stage& stage_;
  std::set<const SimDisk*> damaged_;
};

}  // namespace gfraid::sim
