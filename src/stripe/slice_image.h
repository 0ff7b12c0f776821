// The blocks of one slice in memory, loaded on demand.
//
// This is the only place that reconstructs anything. Degraded reads, updates, rebuild and scrub all
// say which blocks they want, and get them from the members or else by decoding.
//
// docs/damage.md defines the terms. In short, a *mismatch* is a row that fails its parity check for
// an unknown reason, a *torn* row is one whose write a cut may have interrupted, and a `no_witness`
// block is wrong or stale, and so is neither served nor decoded from. No block that fails
// its checksum is ever valid here.
#pragma once

#include <optional>
#include <vector>

#include "disk/roster.h"
#include "stripe/detour.h"
#include "stripe/rows.h"
#include "stripe/shard_context.h"
#include "stripe/slice_doubts.h"
#include "stripe/slice_sums.h"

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
    bool may_detour = true;        // Avoid sick members where the others suffice.
    bool trusts_old_data = false;  // Use a data block whose only doubt is `old` as it is.
    bool trusts_parity = false;    // Even an undecided row is decoded.
    bool is_blank = false;         // The members are known to hold zeros, so none is read.
    bool ignores_sums = false;
    // The slice may change meanwhile. So a block that fails its sum is no damage, but ends load().
    bool is_shared = false;
  };

  // The caller must hold permits for most_scratch_buffers().
  SliceImage(ShardContext& context, const Roster& roster, uint64_t slice, Options options);

  // Reads `rows` from the members and checks them against their parities. Call it before load(), if
  // at all. Wrong blocks are corrected. Where parity is not in sync, the parities are blamed.
  Task<> check(Rows rows);
  // Treats `no_witness` blocks as damaged, so that load() heals them, wherever the rest of the row
  // determines their contents. Every row must have been checked first.
  Task<> reject_untrusted_blocks();

  void record_mismatches(Rows rows);
  // Reads the possibly stale blocks into their buffers: `no_witness` blocks, and those of a member
  // that is catching up. They do not become valid(). Returns the blocks that it could read.
  Task<RowsByPosition> read_old_blocks(Rows rows);
  // The same for those of `wanted` that fail their sums, and have not been decoded.
  Task<RowsByPosition> read_disproved_blocks(RowsByPosition wanted);

  // Returns the rows in which some wanted block could be neither read nor reconstructed for sure.
  Task<Rows> load(const RowsByPosition& wanted);

  // The number of blocks that load() would read if no read failed.
  int cost(const RowsByPosition& wanted);

  // The rows of a position that are in memory.
  Rows valid(int position) const { return valid_[position]; }
  // The valid rows that were read from the member, and not decoded.
  Rows verbatim(int position) const { return valid_[position] & ~decoded_[position]; }
  // Those of `rows` that have at least `blocks` verbatim blocks.
  Rows rows_with_at_least(int blocks, Rows rows) const;
  // The rows that were checked with more than k blocks, or proven by their sums.
  Rows compared() const { return compared_; }
  // The rows that were checked and may be wrong, with no way to tell in which block. They are in
  // the record of damage, unless the check was inconclusive.
  Rows undecided() const { return undecided_; }
  // Those of undecided() in which no data could be found that fits the sums.
  Rows refuted() const { return refuted_; }
  SliceSums& sums() { return sums_; }
  // The rows in which the member at `position` returned wrong bytes.
  Rows corrupt(int position) const { return cells_[position].corrupt; }
  Rows healed(int position) const { return cells_[position].healed; }
  bool has_written() const { return has_written_; }
  SliceDoubts& doubts() { return doubts_; }
  const SliceDoubts& doubts() const { return doubts_; }
  // The rows that the member at `position` failed to read, while it could read elsewhere.
  Rows bad_sectors(int position) const { return cells_[position].bad_sectors; }
  bool has_met_bad_sectors() const;
  // Set if some members could read nothing at all: how long the most recent such outage has lasted.
  std::optional<Duration> outage() const { return outage_; }
  // Whether that outage may still end. A member gets the same deadline as for a hung request.
  bool outage_may_pass() const { return outage_ && *outage_ < context_.timing.io_deadline; }
  // Whether such an outage kept check() from verifying some row. If so, try again later.
  bool is_inconclusive() const { return is_inconclusive_; }
  int slots() const { return geometry_.slots(); }
  Buffer& buffer(int position);
  const Damage& damage() const { return damage_; }

 private:
  struct Cell {
    Member* source = nullptr;  // The member that this position was last read from.
    Buffer buffer;
    Rows rejected = 0;  // The member's blocks cannot be used in these rows.
    Rows to_heal = 0;
    Rows damaged = 0;  // The rejected rows that are the member's fault.
    Rows corrupt = 0;
    Rows disproved = 0;  // The member's block fails its sum.
    Rows healed = 0;
    Rows bad_sectors = 0;
    bool reads_nothing = false;
    Rows undiagnosed = 0;  // A read failed here, and was not diagnosed.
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
  Task<Rows> read_from_successor(int position, Rows rows);
  Rows rows_to_examine(const RowsByPosition& wanted) const;
  Task<> gather(const RowsByPosition& wanted);
  Task<> examine(Rows rows);
  Task<bool> read_and_compare(Rows rows);
  void forget_decoded(Rows rows);
  bool may_decode();
  void add_decoding(RecycledVector<Coding>& codings, Rows rows, const Positions& known,
                    const Positions& outputs);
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
  void blame(int position, int row);
  Task<> save(int position, int row);
  Task<> consult_old_blocks(Rows rows);
  Task<bool> locate_with_old_blocks(int row, Positions old_positions);
  void report_mismatches(Rows rows);
  void reject(int position, int row, bool is_damage, bool may_heal);

  // In slice_proof.cc:
  Task<Rows> prove(Rows rows, bool is_sound);
  Task<Rows> prove_with_first_choice(Rows rows);
  Task<Rows> prove_with_any_choice(Rows rows);
  Task<Rows> decode_if_it_fits(Rows rows, Positions known, Positions outputs);
  void reject_disproved_blocks(Rows rows);
  void blame_disproved_blocks();
  Task<> reject_wrong_parities(Rows rows);
  Rows disproved_rows() const;
  Rows rows_with_a_failing_block();
  void refute(Rows rows);

  ShardContext& context_;
  const Roster& roster_;
  const Geometry& geometry_;
  const uint64_t slice_;
  const uint64_t offset_;  // In each member's data.
  const Priority priority_;
  const Urgency urgency_;
  const bool heal_;
  const bool trusts_parity_;
  const bool is_blank_;
  const bool is_shared_;
  const bool is_missed_;  // A member that has returned may have missed a write to this slice.
  SliceDoubts doubts_;
  SliceSums sums_;
  bool may_detour_;
  bool only_unable_ = false;
  Detour detour_;
  // The limits that `detour_` was planned with. A failed read resets this, to force a new plan.
  std::optional<DetourLimits> planned_with_;
  RecycledVector<Cell> cells_;
  RowsByPosition valid_{};
  RowsByPosition decoded_{};
  Rows witnessed_ = 0;       // Rows in which more than k blocks were read, and agree.
  Rows witness_failed_ = 0;  // Rows that were in a batch whose witness check failed.
  Rows examined_ = 0;
  Rows compared_ = 0;
  Rows undecided_ = 0;  // Nothing is decoded or healed in these rows.
  Rows refuted_ = 0;
  Damage damage_;
  bool has_written_ = false;
  std::optional<Duration> outage_;
  bool is_inconclusive_ = false;
};

}  // namespace gfraid
