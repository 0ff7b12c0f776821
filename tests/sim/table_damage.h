#pragma once

#include <vector>

#include "sim/stage.h"

namespace gfraid::sim {

// Spoils the table of checksums between two lives. It is never needed, so no read may suffer.
class TableDamage {
 public:
  explicit TableDamage(Stage& stage) : stage_(stage) {}

  // Scribbles on one share, destroys all, takes a copy of all, or puts that back.
  void strike();

 private:
  struct OldShare {
    SimDisk* disk;
    Range bytes;
    std::vector<Block> blocks;
  };

  std::vector<SimDisk*> holders() const;
  void scribble(SimDisk& disk);
  void destroy();
  void take_copy();
  void put_back_old_copy();

  Stage& stage_;
  std::vector<OldShare> old_;
};

}  // namespace gfraid::sim
