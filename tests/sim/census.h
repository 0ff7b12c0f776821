// Which disks hold a row, and how good their blocks are. Of the engine it asks only who the members
// are and what status shows. The rest it sees on the disks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/rig.h"
#include "sim/true_row.h"

namespace gfraid::sim {

// One block of a row, on a disk that is a member or may come back as one.
struct HeldBlock {
  SimDisk* disk;
  Uuid member;
  int position;
  Quality quality;
  Notice notice;
  bool is_durable;
  bool is_present;
  bool is_active;
  bool is_witness;  // It is present, and the array has no cause to think that it missed a write.
};

// One row at one moment.
struct RowView {
  int data_members = 0;
  std::vector<HeldBlock> blocks;
  bool is_shown = false;        // By status, as undecided or partly lost.
  bool may_be_counted = false;  // Status also counts rows with traced damage, but names none.
  Positions listed_lost;
  Positions overwritten;

  // Those that are right on some disk, or all if a decoder could be sure of them.
  Positions recoverable_data() const;
  // Whether the right witnesses outvote all the rot that is present. A row that is under suspicion
  // takes one block more than k.
  bool can_be_decided() const;
  Positions witnesses(Quality quality) const;
  Positions readable_witnesses() const {
    return witnesses(Quality::right) | witnesses(Quality::rotten);
  }
  bool has_parity_to_spare() const;
  bool has_rotten_data() const;
  bool has_unnoticed_rot() const;
  std::string describe() const;
};

class Census {
 public:
  Census(const Rig& rig, size_t rows_per_region);

  size_t rows() const { return rig_.geometry.member_data_bytes / kBlockBytes; }
  size_t row_of(uint64_t volume_offset) const;
  uint64_t volume_offset(size_t row, int position) const;
  uint64_t disk_offset(size_t row) const { return rig_.data_offset + row * kBlockBytes; }

  // While the array is down, the members are those that it last had, and none is present.
  void update();
  RowView view(size_t row, TrueRow& truth) const;
  // Of the members that are active, or that are being rebuilt.
  std::vector<SimDisk*> live_disks(int slot) const;
  bool is_active(int slot) const;
  // Also one that is away, or a spare.
  bool is_member(const SimDisk& disk) const;
  uint64_t traced_rows() const { return status_.damage.rows - status_.damage.undecided_rows; }
  int slots() const { return status_.geometry.slots(); }

  // The data on members that are still joining, if it may have been written meanwhile.
  Positions data_written_unseen(const RowView& view, size_t row) const;

  // Members that are away, or that leave before a clean stop, may have missed a write here.
  void note_change(size_t row);
  void note_clean_stop();
  // A copy of a block that is no witness is none either.
  void note_write(const Uuid& member, size_t row, bool is_current);

 private:
  enum class Lag { none, may_be_outdated, never_written };
  struct Known {
    SimDisk* disk = nullptr;
    std::vector<Lag> lags;  // By row.
  };

  void opened(Known& member, SimDisk& disk);
  Quality quality_of(const MemberRecord& record, size_t row, const TrueRow& truth) const;
  uint64_t slice_of(size_t row) const;
  int position_of(int slot, size_t row) const;
  bool is_shown(size_t row) const;
  Positions listed_lost(size_t row) const;
  bool has_been_through(const MemberRecord& record, size_t row) const;
  bool may_have_missed(const MemberRecord& record, size_t row) const;
  bool counts(const MemberRecord& record) const;

  const Rig& rig_;
  const size_t rows_per_region_;
  ArrayStatus status_;
  std::map<Uuid, Known> members_;
  std::vector<bool> is_changed_;  // By row, and alike within a region.
};

}  // namespace gfraid::sim
