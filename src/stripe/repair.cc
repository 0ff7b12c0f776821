#include "stripe/repair.h"

#include "stripe/slice_image.h"
#include "stripe/update.h"

namespace gfraid {
namespace {

// The rows that still have to be rewritten through the log once a slice has been checked. The first
// three fields are by RewriteReason.
struct Rewrites {
  Rows proven = 0;
  Rows trusted = 0;
  Rows salvaged = 0;
  // Rows that the check decided. They do not count as undecided, even if they stay on record.
  Rows traced = 0;
};

class SliceRepair {
 public:
  SliceRepair(ShardContext& context, const Roster& roster, uint64_t slice, RepairMode mode)
      : context_(context),
        roster_(roster),
        geometry_(roster.geometry_of(slice)),
        slice_(slice),
        mode_(mode),
        image_(context, roster, slice,
               {.priority = Priority::background,
                .heals = mode != RepairMode::check,
                .may_detour = mode == RepairMode::rebuild}) {}

  Task<RepairResult> run(ReadRetries& retries, Rewrites& rewrites) {
    const bool has_seen_enough = co_await read_and_check(retries);
    if (!has_seen_enough) co_return RepairResult{EAGAIN};
    // Record any failures first. If too many members have failed at once the array halts, and their
    // errors must not be recorded as damage.
    const Errno error = co_await context_.ledger.commit_failures();
    if (error != 0) co_return RepairResult{error};

    if (mode_ == RepairMode::rebuild) rewrites.salvaged = unrecoverable_rows();
    record_damage(undecodable_ & ~rewrites.salvaged);
    if (mode_ == RepairMode::rebuild) co_await fill_lagging_members(rewrites.salvaged);
    co_await forget_settled_doubts();
    if (mode_ != RepairMode::check && !context_.ledger.is_read_only()) co_await renew_sums();
    rewrites.proven = rows_to_renew();
    rewrites.trusted = rows_to_trust();
    rewrites.traced = decided() & ~doubts_.of(Doubt::unproven);

    const Rows unchecked = all_ & ~(image_.compared() | image_.undecided() | undecodable_);
    co_return RepairResult{.damaged_blocks = image_.damage().found_blocks,
                           .healed_blocks = image_.damage().healed_blocks,
                           .unchecked_rows = static_cast<uint64_t>(std::popcount(unchecked))};
  }

 private:
  // Reads and checks the slice. Returns false if the repair should be retried later, because
  // members or blocks that cannot be read at present are worth waiting for.
  Task<bool> read_and_check(ReadRetries& retries) {
    co_await image_.check(all_);
    if (image_.is_inconclusive()) {
      retries.note_failure(image_, all_);
      co_return false;
    }
    co_await image_.reject_untrusted_blocks();
    RowsByPosition wanted{};
    for (int position = 0; position < geometry_.slots(); ++position) {
      if (!roster_.targets(slice_, position).empty()) wanted[position] = all_;
    }
    missing_ = co_await image_.load(wanted);
    undecodable_ =
        missing_ & ~image_.refuted() & ~image_.rows_with_at_least(geometry_.data_members, missing_);

    const std::optional<Duration> outage = image_.outage();
    const bool needs_every_member = mode_ == RepairMode::sum && image_.compared() != all_;
    if (outage && (needs_every_member ||
                   std::max(*outage, retries.waited()) < context_.timing.short_glitch())) {
      retries.note_failure(image_, missing_);
      co_return false;
    }
    const Rows unread = undecodable_ | (missing_ & ~image_.undecided());
    if (unread == 0) co_return true;
    const bool may_give_up = retries.note_failure(image_, unread);
    // A scrub gives up no block, so it need not wait long for bad sectors.
    co_return mode_ == RepairMode::rebuild ? may_give_up : !outage && !retries.has_just_begun();
  }

  // The undecodable rows that a rebuild may give up. That excludes any row which could still be
  // recovered from a member that is absent or catching up, or from a `no_witness` block.
  Rows unrecoverable_rows() const {
    for (int position = 0; position < geometry_.slots() && undecodable_ != 0; ++position) {
      const Member* returned = roster_.returned(slice_, position);
      if (returned != nullptr && !returned->holds(slice_)) return 0;
    }
    return roster_.has_no_vacancy() ? undecodable_ & ~doubts_.of(Doubt::no_witness) : 0;
  }

  void record_damage(Rows undecodable) {
    for (Rows rows = undecodable & ~doubts_.of(Doubt::undecodable); rows != 0;) {
      context_.corruption_log.report_undecided(geometry_, slice_, take_row(rows));
    }
    doubts_.add(Doubt::undecodable, undecodable);
    for (int position = 0; position < geometry_.slots(); ++position) {
      doubts_.add(Doubt::unreadable, position,
                  image_.bad_sectors(position) & ~image_.healed(position));
      const Rows wrong = mode_ == RepairMode::check ? image_.corrupt(position) : 0;
      if (wrong == 0) continue;
      // A full record merges ranges. Merged `no_witness` ranges of many members could leave good
      // rows with fewer than k trusted blocks, so mark the row and not the block.
      if (context_.doubts.is_crowded()) {
        image_.record_mismatches(wrong);
      } else {
        doubts_.add(Doubt::no_witness, position, wrong);
      }
    }
  }

  // Writes the slice to the members that are being rebuilt. A block that is not known for sure is
  // left out: it may be a copy of the damage, and would outvote the right blocks. It is recorded as
  // left out, and that record is durable no later than the member's progress.
  Task<> fill_lagging_members(Rows to_salvage) {
    RowsByPosition old{};
    if (missing_ != 0) old = co_await image_.read_old_blocks(missing_);
    std::vector<MemberWrite> writes;
    const uint64_t offset = slice_ * geometry_.slice_width_bytes();
    for (int position = 0; position < geometry_.slots(); ++position) {
      for (Member* member : roster_.targets(slice_, position)) {
        if (member->holds(slice_) || member->has_failed()) continue;
        leave_out(position, all_ & ~image_.valid(position) & ~to_salvage, *member, old[position]);
        doubts_.remove(Doubt::unreadable, position, image_.valid(position));
        // Rule 18: each block is written, or on record as left out, or about to be given up.
        GFRAID_CHECK((all_ & ~(image_.valid(position) | doubts_.of(Doubt::no_witness, position) |
                               to_salvage)) == 0);
        // A replacement gets a copy even of its predecessor's untrusted blocks.
        const Rows inherited = member->has_returned() ? 0 : old[position];
        for (Rows rows = image_.valid(position) | inherited; rows != 0;) {
          writes.push_back({member, &image_.buffer(position), offset, take_run(rows)});
        }
      }
    }
    co_await write_in_place(writes, Priority::background);
  }

  void leave_out(int position, Rows rows, const Member& member, Rows inherited) {
    doubts_.add(Doubt::no_witness, position, rows);
    if (rows == 0 || position >= geometry_.data_members) return;
    if (member.has_returned()) {
      doubts_.add(Doubt::old, position, rows);
    } else {
      doubts_.remove(Doubt::old, position, rows & ~inherited);
    }
    context_.corruption_log.report_left_out(geometry_.volume_offset(slice_, position) +
                                            take_run(rows).begin);
  }

  Rows decided() const { return all_ & ~(image_.undecided() | missing_); }

  // Clears the doubts that the check and the writes in place have resolved. The others stay until
  // their rows are rewritten through the log.
  Task<> forget_settled_doubts() {
    if (doubts_.of_any_kind() == 0) co_return;
    doubts_.remove_settled(image_.rows_with_at_least(geometry_.slots(), decided()));
    doubts_.remove(Doubt::undecodable, decided() & ~doubts_.of(Doubt::no_witness));
    for (int position = 0; position < geometry_.slots(); ++position) {
      const Rows healed = image_.healed(position);
      doubts_.remove(Doubt::unreadable, position, healed | image_.verbatim(position));
      const std::span<Member* const> members = roster_.targets(slice_, position);
      if (members.size() == 1 && members[0]->is_active()) {
        doubts_.remove(Doubt::no_witness, position, healed);
        doubts_.remove(Doubt::old, position, healed);
      }
    }

    // Clear `torn` where the resync has reached. While a member is absent, do so only in
    // rows that were compared. Clearing also those where it merely holds the parity would
    // fragment the record.
    const Rows resynced = doubts_.only_torn() & decided() & ~doubts_.of(Doubt::no_witness) &
                          (roster_.has_no_vacancy() ? all_ : image_.compared());
    if (resynced == 0 || mode_ == RepairMode::check || !context_.regions.needs_resync(slice_))
      co_return;
    Errno error = 0;
    if (image_.has_written()) error = co_await context_.flusher.flush();
    if (error == 0) doubts_.remove_settled(resynced);
  }

  // Gives sums to the blocks that lack one, in rows whose parity agrees. In a region that awaits a
  // resync none is believed, so there every other sum becomes unknown (Rule 28).
  Task<> renew_sums() {
    SumTable* table = context_.checksums.table();
    if (table == nullptr) co_return;
    if (mode_ == RepairMode::rebuild) {
      table->give_to_lagging_members(slice_);
    } else if (!awaits_resync_) {
      co_await table->check_copies(slice_);
    }
    SliceSums& sums = image_.sums();
    if ((sums.covered() & all_) == all_) co_return;

    Rows rows = image_.compared();
    for (int position = 0; position < geometry_.slots(); ++position)
      rows |= image_.healed(position);
    rows &= decided() & ~(doubts_.unsure() | doubts_.of(Doubt::unproven));
    RowsByPosition data{};
    std::fill_n(data.begin(), geometry_.data_members, rows);
    const Rows missing = co_await image_.load(data);
    rows &= ~missing;
    if (rows != all_ && awaits_resync_) context_.coverage.open_gap({slice_, slice_ + 1});

    for (int position = 0; position < geometry_.data_members; ++position) {
      const std::optional<uint64_t> offset = roster_.placement().volume_offset(slice_, position);
      if (!offset) continue;
      std::array<Sum, kMaxRows> found{};
      for (Rows rest = rows & ~sums.known(position); rest != 0;) {
        const int row = take_row(rest);
        found[row] = sums.found(position, image_.buffer(position), row);
      }
      for (Rows rest = awaits_resync_ ? all_ : rows & ~sums.known(position); rest != 0;) {
        const Range run = take_run(rest);
        table->put(*offset + run.begin,
                   std::span(found).subspan(run.begin / kBlockBytes, run.size() / kBlockBytes));
      }
    }
  }

  // The rows on record that have now been decided, to be rewritten through the log. While a member
  // is absent they stay on record: it may hold the wrong block, and a rewrite would mark the region
  // as written, so that its blocks there would count as stale when it returns.
  Rows rows_to_renew() const {
    if (mode_ == RepairMode::check || !roster_.has_no_vacancy()) return 0;
    Rows rows = decided() &
                (doubts_.unsure() | doubts_.of(Doubt::no_witness) | doubts_.of(Doubt::undecodable));
    for (int position = 0; position < geometry_.slots(); ++position) {
      rows &= image_.healed(position) | ~image_.bad_sectors(position);
    }
    return rows;
  }

  Rows rows_to_trust() const {
    if (mode_ != RepairMode::trust_data && mode_ != RepairMode::trust_parity) return 0;
    return image_.undecided() | undecodable_ | doubts_.of(Doubt::unproven);
  }

  ShardContext& context_;
  const Roster& roster_;
  const Geometry& geometry_;
  const uint64_t slice_;
  const RepairMode mode_;
  const Rows all_ = rows_of({0, geometry_.slice_width_bytes()});
  const bool awaits_resync_ = context_.regions.needs_resync(slice_);
  SliceImage image_;
  SliceDoubts& doubts_ = image_.doubts();
  Rows missing_ = 0;      // Rows with a block that was neither read nor decoded.
  Rows undecodable_ = 0;  // Those of `missing_` that have fewer than k trusted blocks.
};

Task<RepairResult> repair_in_place(ShardContext& context, const Roster& roster, uint64_t slice,
                                   RepairMode mode, ReadRetries& retries, Rewrites& rewrites) {
  co_await context.checksums.make_room();
  const Permit scratch = co_await context.scratch.acquire(most_scratch_buffers(roster.geometry()));
  SliceRepair repairer(context, roster, slice, mode);
  co_return co_await repairer.run(retries, rewrites);
}

Task<Errno> rewrite_rows(ShardContext& context, uint64_t slice, Rows rows, RewriteReason reason,
                         ReadRetries& retries) {
  SliceUpdate update{
      .slice = slice, .priority = Priority::urgent, .rows_to_rewrite = rows, .reason = reason};
  update.changes.resize(context.members.roster()->geometry_of(slice).data_members);
  co_return co_await update_slice(context, update, retries);
}

// Recovers blocks that were listed as lost while their member was absent. This is the last chance
// to do so, because the repair goes on to overwrite those blocks on the slots' members.
Task<Errno> reclaim_stranded_blocks(ShardContext& context, const Roster& roster, uint64_t slice,
                                    ReadRetries& retries) {
  SliceDoubts doubts(context.doubts, roster.geometry_of(slice), slice);
  std::vector<int> positions;
  Rows rows = 0;
  for (int position = 0; position < roster.geometry_of(slice).data_members; ++position) {
    const Rows stranded = doubts.of(Doubt::stranded, position);
    if (stranded == 0 || roster.targets(slice, position).empty()) continue;
    positions.push_back(position);
    rows |= stranded;
  }
  if (rows == 0) co_return 0;

  Errno error = 0;
  if (!doubts.is_merged()) {
    error = co_await rewrite_rows(context, slice, rows, RewriteReason::reclaim, retries);
  }
  if (error != 0) co_return error;
  for (const int position : positions) doubts.remove(Doubt::stranded, position, rows);
  co_return co_await context.ledger.commit();
}

}  // namespace

Task<RepairResult> repair_slice(ShardContext& context, uint64_t slice, RepairMode mode,
                                ReadRetries& retries) {
  const Range slices{slice, slice + 1};
  if (const Placement placement = context.members.roster()->placement();
      slice >= placement.geometry().slices() || placement.gap().contains(slice)) {
    context.doubts.erase(placement.geometry().rows_of(slices));
    co_return RepairResult{};
  }
  if (!context.space.is_used(slice)) {
    const uint64_t next = co_await context.allocator.skip_unused(slices);
    if (next > slice) co_return RepairResult{};
    const Errno error = co_await context.allocator.claim(slices);
    if (error != 0) co_return RepairResult{error};
  }

  const std::shared_ptr<const Roster> roster = context.members.roster();
  if (context.doubts.any() && mode != RepairMode::check && !context.ledger.is_read_only()) {
    const Errno error = co_await reclaim_stranded_blocks(context, *roster, slice, retries);
    if (error != 0) co_return RepairResult{error};
  }
  Rewrites rewrites;
  RepairResult result = co_await repair_in_place(context, *roster, slice, mode, retries, rewrites);
  const Errno error = co_await context.ledger.commit_failures();
  if (error != 0) result.error = error;

  const RewriteReason trust =
      mode == RepairMode::trust_data ? RewriteReason::trust_data : RewriteReason::trust_parity;
  const std::array<std::pair<Rows, RewriteReason>, 3> steps = {
      {{rewrites.proven, RewriteReason::proof},
       {rewrites.trusted, trust},
       {rewrites.salvaged, RewriteReason::salvage}}};
  for (const auto& step : steps) {
    if (step.first == 0 || result.error != 0 || context.ledger.is_read_only()) continue;
    result.error = co_await rewrite_rows(context, slice, step.first, step.second, retries);
  }
  if (result.error != 0) co_return result;

  const SliceDoubts doubts(context.doubts, roster->geometry_of(slice), slice);
  const Rows undecided =
      doubts.unsure() | doubts.of(Doubt::undecodable) | doubts.of(Doubt::unproven);
  result.undecided_rows = std::popcount(undecided & ~rewrites.traced);
  result.accepted_rows = std::popcount(rewrites.trusted & ~undecided);
  co_return result;
}

}  // namespace gfraid
