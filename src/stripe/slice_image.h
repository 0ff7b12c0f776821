// What a slice holds, in memory, as far as it has been asked for.
//
// This is the only place that reconstructs anything. Degraded reads, updates, rebuild and scrub
// all say which blocks they want, and get them from the members or else from the parities.
#pragma once

#include <vector>

#include "member/roster.h"
#include "stripe/rows.h"
#include "stripe/workbench.h"

namespace gfraid {

class SliceImage {
 public:
  // Blocks that were found unreadable or wrong on their members.
  struct Damage {
    uint64_t found_blocks = 0;
    uint64_t healed_blocks = 0;
  };

  // The caller holds most_scratch_buffers(). With `heal`, damaged blocks are rewritten.
  SliceImage(Workbench& bench, const Roster& roster, uint64_t slice, Urgency urgency, bool heal);

  // Reads `rows` from every member and checks them against each other; this must come first.
  // Blocks found wrong are put right. In a suspect region those are always parities. Returns the
  // rows that are wrong, but not in a way that can be decided. With `trust_data`, such a row is
  // decided against its parities, provided that all its data can be read.
  Task<Rows> check(Rows rows, bool trust_data = false);

  // Returns the rows in which some wanted block could be neither read nor reconstructed.
  Task<Rows> load(const RowsByPosition& wanted);

  // The number of blocks that load() would read if no read failed.
  int cost(const RowsByPosition& wanted) const;

  // The rows of a position that are in memory.
  Rows valid(int position) const { return valid_[position]; }
  // Of those, the ones that came from its member as they are.
  Rows verbatim(int position) const { return valid_[position] & ~decoded_[position]; }
  // The rows that its member failed to read, though it read others.
  Rows bad_sectors(int position) const { return cells_[position].bad_sectors; }
  // Whether some member could read nothing at all.
  bool has_met_unreadable_member() const { return has_met_unreadable_member_; }
  int slots() const { return geometry_.slots(); }
  Buffer& buffer(int position);
  const Damage& damage() const { return damage_; }

 private:
  struct Cell {
    Member* source = nullptr;  // The member that it was last read from.
    Buffer buffer;
    Rows rejected = 0;  // Its member cannot be believed in these rows.
    Rows to_heal = 0;
    Rows damaged = 0;  // Rejected through its member's fault.
    Rows bad_sectors = 0;
  };

  std::vector<const Buffer*> buffers(std::span<const int> positions);
  Rows readable(int position) const;
  bool plan_reads(const RowsByPosition& wanted, RowsByPosition& reads) const;
  bool plan_every_read(Rows rows, RowsByPosition& reads) const;
  Task<> read(const RowsByPosition& reads);
  Task<> read(int position, Rows rows);
  Task<> decode(const RowsByPosition& wanted);
  Task<> heal();
  std::vector<Coding> list_checks(Rows rows);
  Task<bool> adds_up(Rows rows);
  Task<Rows> judge_all(Rows rows, bool trust_data);
  Task<bool> judge(int row, const std::vector<Buffer>& syndromes, bool trust_data);
  void reject(int position, int row, bool is_damage, bool may_heal);

  Workbench& bench_;
  const Roster& roster_;
  const Geometry& geometry_;
  const uint64_t slice_;
  const uint64_t offset_;  // In each member's data.
  const Urgency urgency_;
  const bool heal_;
  std::vector<Cell> cells_;
  RowsByPosition valid_{};
  RowsByPosition decoded_{};
  Damage damage_;
  bool has_met_unreadable_member_ = false;
};

}  // namespace gfraid
