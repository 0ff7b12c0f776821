// Holds the engine to P6 and P7 of docs/promises.md. It knows the true value of every block, hears
// every write to a disk, and so knows which blocks could still be recovered. Aborts on a breach.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sim/census.h"
#include "sim/stage.h"

namespace gfraid::sim {

class RepairOracle {
 public:
  // The array holds zeros.
  RepairOracle(Rig& rig, const Shape& shape, Tally& tally);

  const Census& census() const { return census_; }
  const RowView& view(size_t row) const { return views_[row]; }
  bool was_forced(size_t row) const { return truth_[row].was_forced; }
  bool is_forfeit(size_t row) const { return truth_[row].is_forfeit; }

  // Judges all that the engine has done since the last audit. One must follow each command,
  // write, start and stop.
  void audit();

  // No I/O may be in flight.
  void rot(size_t row, const HeldBlock& block);
  void make_unreadable(size_t row, const HeldBlock& block);

  // Of whole blocks. The audit that follows the write ends it.
  void begin_write(uint64_t offset, std::span<const std::byte> bytes);
  // Of one block. Null if the read failed.
  void end_read(uint64_t offset, const Block* bytes);

  void begin_scrub(RepairMode mode);
  // For a scrub that ran from beginning to end with nothing else going on.
  void end_scrub(RepairMode mode);
  // `data` is what the row reads as after the admin has forced a verdict, and is the truth from
  // now.
  void settle(size_t row, const std::vector<Block>& data);
  void begin_fail(const Uuid& member);
  void note_cut();
  void note_clean_stop() { census_.note_clean_stop(); }

 private:
  struct DiskWrite {
    const SimDisk* disk;
    Block old_bytes;
    Block new_bytes;
    std::vector<const SimDisk*> sources;  // Those that held the new bytes already.

    // The block at `position` of which this is a copy, if there is one.
    const HeldBlock* original(const RowView& view, int position) const;
  };
  struct ClientWrite {
    TrueRow former;
    Positions positions;
  };

  bool is_whole(const ClientWrite& write) const {
    return std::cmp_equal(write.positions.count(), k_);
  }
  void watch_new_disks();
  void audit(size_t row);
  void follow_status(size_t row, const RowView& now);
  std::vector<TrueRow::Rot> wrong_writes(size_t row, const RowView& now) const;
  void note_writes(size_t row, const RowView& before, const RowView& now);
  void judge_writes(size_t row, const RowView& before, const RowView& now);
  // Returns whether there are any.
  bool accept_losses(size_t row, const RowView& before, const RowView& now);
  void accept_reclaimed_blocks(size_t row, const RowView& now);
  bool excuse_undecided_write(size_t row, const RowView& before, const RowView& now);
  void check_recoverable(size_t row, const RowView& now) const;
  void check_shown(size_t row, const RowView& now) const;
  void check_counted() const;
  void forget_rot_that_is_gone(size_t row, const RowView& now);
  void check_failed_read(size_t row, int position) const;
  void check_wrong_read(size_t row, int position, const Block& bytes) const;
  void take_notice(size_t row, const RowView& view, Notice notice);
  void forfeit(size_t row, const char* why);
  [[noreturn]] void breach(size_t row, const std::string& what) const;

  Rig& rig_;
  Tally& tally_;
  Census census_;
  const int k_;
  bool is_forced_ = false;  // A scrub may be under way that takes the admin's word.

  // By row:
  mutable std::vector<TrueRow> truth_;
  std::vector<RowView> views_;  // At the last audit.
  std::vector<Instant> shown_since_;
  std::vector<std::vector<DiskWrite>> disk_writes_;
  std::vector<std::optional<ClientWrite>> client_writes_;
};

inline bool is_forced(RepairMode mode) {
  return mode != RepairMode::check && mode != RepairMode::heal;
}

}  // namespace gfraid::sim
