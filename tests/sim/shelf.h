// The disks that are not plugged in: members that are away, and copies that only look like members.
#pragma once

#include <vector>

#include "sim/census.h"
#include "sim/stage.h"

namespace gfraid::sim {

class Shelf {
 public:
  Shelf(Rig& rig, const Census& census, Tally& tally);

  // Of one member, whether or not the array runs.
  void take_copy();
  // Copies the whole array, which is down, and runs and writes to the copy elsewhere.
  void run_clone();

  // Before a start: members come back, and others go or give way to copies. k are always left.
  void rearrange();
  // After a start that was refused. Returns whether there were any.
  bool withdraw_copies();
  void bring_back_members();
  // Puts away what the array has not taken.
  void tidy();
  // Plugs in a disk from the shelf, or a new one.
  SimDisk& offer();

 private:
  struct Copy {
    SimDisk* disk;
    SimDisk* original;
    const char* kind;
  };

  SimDisk& copy_of(const SimDisk& original);
  int margin() const;
  void unplug(SimDisk* disk);
  void count(const std::string& what, const SimDisk& disk) const;

  Rig& rig_;
  Dice& dice_;
  const Census& census_;
  Tally& tally_;
  std::vector<SimDisk*> away_;
  std::vector<Copy> copies_;
  std::vector<Copy> fresh_clones_;  // Until the array has run again, they are its rightful future.
  std::vector<SimDisk*> offered_;   // Copies that are plugged in, and not yet judged.
};

}  // namespace gfraid::sim
