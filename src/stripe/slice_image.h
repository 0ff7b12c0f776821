// What a slice holds, in memory, as far as it has been asked for.
//
// This is the only place that reconstructs anything. Degraded reads, updates, rebuild and scrub
// all say which blocks they want, and get them from the members or else from the parities.
#pragma once

#include <optional>
#include <vector>

#include "disk/roster.h"
#include "stripe/detour.h"
#include "stripe/rows.h"
#include "stripe/shard_context.h"
#include "stripe/slice_doubts.h"

namespace gfraid {

class SliceImage {
 public:
  // Blocks that were found unreadable or wrong on their members.
  struct Damage {
    uint64_t found_blocks = 0;
    uint64_t healed_blocks = 0;
  };

  struct Options {
    Priority priority = Priority::urgent;
    bool heals = true;             // Damaged blocks are rewritten.
    bool may_detour = true;        // Sick members are passed over where the others will do.
    bool trusts_old_data = false;  // A data block that is only `old` is taken as it lies.
    bool trusts_parity = false;    // Even an undecided row is decoded.
  };

  // The caller holds most_scratch_buffers().
  SliceImage(ShardContext& context, const Roster& roster, uint64_t slice, Options options);

  // Reads `rows` from the members and checks them against each other; this must come first.
  // Blocks found wrong are put right. Where parity is not in sync those are always parities.
  Task<> check(Rows rows);
  // After a check of every row: takes the blocks that are no witnesses for damage, where the rest
  // of the row says what they should hold.
  Task<> reject_untrusted_blocks();

  void record_mismatches(Rows rows);
  // Reads the blocks that are no witnesses, and those of a member that has returned, into their
  // buffers. They do not count as valid there. Returns those that it got.
  Task<RowsByPosition> read_old_blocks(Rows rows);

  // Returns the rows in which some wanted block could be neither read nor reconstructed for sure.
  Task<Rows> load(const RowsByPosition& wanted);

  // The number of blocks that load() would read if no read failed.
  int cost(const RowsByPosition& wanted);

  // The rows of a position that are in memory.
  Rows valid(int position) const { return valid_[position]; }
  // Of those, the ones that came from its member as they are.
  Rows verbatim(int position) const { return valid_[position] & ~decoded_[position]; }
  // Those of `rows` in which that many blocks have been read, and are believed.
  Rows rows_with_at_least(int blocks, Rows rows) const;
  // The rows that were checked with a block to spare.
  Rows compared() const { return compared_; }
  // The rows that were checked, and may be wrong in a way that cannot be traced. They are on
  // record, unless the check was inconclusive.
  Rows undecided() const { return undecided_; }
  // The rows in which its member's block was found wrong.
  Rows corrupt(int position) const { return cells_[position].corrupt; }
  Rows healed(int position) const { return cells_[position].healed; }
  bool has_written() const { return has_written_; }
  SliceDoubts& doubts() { return doubts_; }
  const SliceDoubts& doubts() const { return doubts_; }
  // The rows that its member failed to read, though it read others.
  Rows bad_sectors(int position) const { return cells_[position].bad_sectors; }
  bool has_met_bad_sectors() const;
  // If some members could read nothing at all, for how long the last of them has been so.
  std::optional<Duration> outage() const { return outage_; }
  // Whether such a member may yet be back. It gets as long as one that does not answer.
  bool outage_may_pass() const { return outage_ && *outage_ < context_.timing.io_deadline; }
  // Whether check() could not vouch for some row for want of such a member. Try again later.
  bool is_inconclusive() const { return is_inconclusive_; }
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
    Rows corrupt = 0;
    Rows healed = 0;
    Rows bad_sectors = 0;
    bool reads_nothing = false;
    Rows passed_over = 0;  // A read failed here, and was not looked into.
  };

  using Syndromes = std::vector<Buffer>;

  Member* source_of(int position) const;
  RecycledVector<const Buffer*> buffers(std::span<const int> positions);
  RowsByPosition with_damage(RowsByPosition wanted) const;
  Rows missing_rows(const RowsByPosition& wanted) const;
  Rows obtainable(int position) const;
  Rows withheld(int position) const;
  Rows readable(int position) const { return obtainable(position) & ~withheld(position); }
  Rows detoured_rows() const;
  Rows rows_with_all_data() const;
  Rows rows_that_hide_an_error(const RowsByPosition& present) const;
  Rows rows_to_witness(const RowsByPosition& wanted) const;
  void replan(bool always_witness);
  void narrow_detour();
  Task<bool> detour_holds(const RowsByPosition& wanted);
  bool plan_reads(const RowsByPosition& wanted, RowsByPosition& reads);
  bool plan_every_read(Rows rows, RowsByPosition& reads);
  Task<> read(const RowsByPosition& reads);
  Task<> read(int position, Rows rows);
  Task<> diagnose(int position, Rows failed);
  Rows rows_to_examine(const RowsByPosition& wanted) const;
  Task<> examine(Rows rows);
  bool may_decode();
  Task<> decode(const RowsByPosition& wanted);
  Task<> heal();
  Task<> heal(Cell& cell, Rows rows);
  RecycledVector<Coding> list_checks(Rows rows);
  Task<bool> parity_matches(Rows rows);
  Task<> compute_syndromes(RecycledVector<Coding>& codings, Syndromes& syndromes);
  Task<Rows> locate_all_bad_blocks(Rows rows);
  Task<bool> locate_bad_blocks(int row, const Syndromes& syndromes);
  std::optional<std::vector<int>> find_culprits(int row, std::span<const int> present,
                                                const Syndromes& syndromes) const;
  Task<> mark_corrupt(int position, int row);
  Task<> save(int position, int row);
  Task<> consult_old_blocks(Rows rows);
  Task<bool> locate_with_old_blocks(int row, Positions old_positions);
  void reject(int position, int row, bool is_damage, bool may_heal);

  ShardContext& context_;
  const Roster& roster_;
  const Geometry& geometry_;
  const uint64_t slice_;
  const uint64_t offset_;  // In each member's data.
  const Priority priority_;
  const Urgency urgency_;
  const bool heal_;
  const bool trusts_parity_;
  const bool is_missed_;  // By any member that has returned.
  SliceDoubts doubts_;
  bool may_detour_;
  bool only_unable_ = false;
  Detour detour_;
  std::optional<DetourLimits> planned_with_;  // Nothing once a read has gone wrong.
  RecycledVector<Cell> cells_;
  RowsByPosition valid_{};
  RowsByPosition decoded_{};
  Rows witnessed_ = 0;  // More than k blocks were read there, and they agree.
  Rows doubted_ = 0;    // They did not agree, in this row or one that was checked with it.
  Rows examined_ = 0;
  Rows compared_ = 0;
  Rows undecided_ = 0;  // Nothing is decoded or healed there.
  Damage damage_;
  bool has_written_ = false;
  std::optional<Duration> outage_;
  bool is_inconclusive_ = false;
};

}  // namespace gfraid
