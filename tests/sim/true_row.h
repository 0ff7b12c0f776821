// What one row should hold, and the rot that has been put in its place.
#pragma once

#include <bitset>
#include <cstring>
#include <map>
#include <vector>

#include "format/geometry.h"
#include "sim/sim_disk.h"

namespace gfraid::sim {

using Positions = std::bitset<kMaxSlots>;

enum class Quality {
  right,
  rotten,  // Wrong, and only the rest of its row can show that.
  stale,   // Wrong, as the array has been in a position to know: it is outdated, or never written.
  unreadable,
};

// How much the array has been seen to find out about a rotten block.
enum class Notice { none, row_is_damaged, traced };

// Many times as fast as g++ 12 makes ==.
inline bool are_alike(const Block& one, const Block& other) {
  return std::memcmp(one.data(), other.data(), kBlockBytes) == 0;
}

class TrueRow {
 public:
  struct Rot {
    int position;
    Block bytes;
    Notice notice = Notice::none;

    bool is(int at, const Block& block) const { return at == position && are_alike(block, bytes); }
  };

  // What writes to a part of the row have done, while it was undecided.
  struct Scars {
    bool is_unproven = false;        // Nothing but the admin can vouch for it.
    bool may_lack_evidence = false;  // No parity need tell of its rot any more.
    // The parities may have taken over the errors of what this data replaced, and so can neither
    // convict it nor stand in for it.
    Positions overwritten;
  };

  // All zeros, with as many parities as an array can ever have.
  explicit TrueRow(int data_members);

  // A rotten parity that is adjusted for the change stays wrong by as much, and is the same rot.
  void set_data(int position, const Block& bytes);
  // Puts zeros in its place.
  void give_up(int position);
  // What `bytes` were to that position when it was last given up.
  Quality former_quality_of(int position, const Block& bytes) const;
  // Undoes give_up(), if `bytes` are what was given up, or its rot.
  void take_back(int position, const Block& bytes) {
    if (given_up[position] && former_quality_of(position, bytes) != Quality::stale) {
      set_data(position, bytes);
    }
  }
  Quality quality_of(int position, const Block& bytes) const;
  Rot* find_rot(int position, const Block& bytes);

  std::vector<Rot> rot;
  Positions given_up;   // Data that zeros have replaced, and that must read as errors.
  Positions reclaimed;  // Of those, the ones that have come back, and may read again.
  // Traced rot that has been healed, but may still be on record, as after a cut in between.
  Positions may_be_set_aside;
  Scars scars;
  bool was_forced = false;  // The last scrub took the admin's word, and wrote here.
  // An excuse has let wrong data into the parities. Little can be asked of the row until it is
  // written anew or settled.
  bool is_forfeit = false;
  bool was_forfeited_openly = false;  // Status showed it then, and must go on showing it.

 private:
  int data_members_;
  std::vector<Block> blocks_;
  std::map<int, Block> former_data_;
  std::vector<Rot> former_rot_;
};

}  // namespace gfraid::sim
