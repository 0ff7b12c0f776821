// Work in the background: rebuild, resync, reshape, scrub and checksumming, in that order, which
// visit only used space; and last, initialization of the rest. Each is a pass over the slices,
// whose progress goes into the label so that it resumes after a restart. Runs on the home executor.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "array/array_volume.h"
#include "array/membership.h"
#include "array/reshaper.h"
#include "array/restriper.h"
#include "array/status.h"
#include "array/throttle.h"

namespace gfraid {

class BackgroundWork {
 public:
  BackgroundWork(Metadata& metadata, Allocator& allocator, Journal& journal, ArrayVolume& volume,
                 Membership& membership, Restriper& restriper, Reshaper& reshaper,
                 const Platform& platform, const ArrayOptions& options);

  // Works until stop().
  Task<> run();
  void stop();
  // Tells run() that there may be new work.
  void wake();

  // Ends the pass in progress, and keeps another from starting while the permit is held.
  Task<Permit> interrupt();
  void pause(bool paused);
  void limit(uint64_t bytes_per_second);
  // These two throw Error if they are refused.
  Task<> begin_scrub(RepairMode mode);
  Task<> cancel();

  std::optional<TaskStatus> status() const;
  bool holds_up_repairs() const { return pause_ == Pause::everything; }
  // Why the tasks have paused themselves, if they have.
  const std::string& trouble() const { return trouble_; }

 private:
  enum class Pause { nothing, scrub, checksum, initialization, reshape, everything };

  struct Pass {
    TaskStatus::Kind kind;
    uint64_t next_slice = 0;
    std::shared_ptr<const Roster> roster;
    std::vector<std::shared_ptr<Member>> targets;  // The members being rebuilt, or initialized.
    std::set<uint64_t> unfinished;                 // Slices in flight, or that failed.
    RangeSet gaps;  // Those of the checksums that this pass is to close.
    size_t in_flight = 0;
    size_t waiting = 0;   // Those of `unfinished` that cannot be read yet, and are being retried.
    RepairResult totals;  // Since the progress was last saved.
    RangeSet earlier;     // What earlier passes have done of the task.
    uint64_t first_slice = 0;
    uint64_t end_slice = 0;
    uint32_t last_join = DirtyMap::kAnyJoin;  // Of a catch-up: see RepairLeg.
    uint64_t saved_slice = 0;
    uint64_t closed_slice = 0;  // The gaps below it have been closed, and may open again.
    uint64_t moved_bytes = 0;   // Of each member, since the rate was last measured.
    bool is_ending = false;

    // Every slice from `first_slice` up to this is done.
    uint64_t frontier() const { return unfinished.empty() ? next_slice : *unfinished.begin(); }
  };

  const Geometry& geometry() const { return ledger_.label().geometry; }
  std::optional<Pass> plan() const;
  Task<> work_through(Pass& pass);
  bool can_close_gaps() const;
  Task<uint64_t> skip_covered(const Pass& pass, uint64_t slice);
  void close_gaps(Pass& pass);
  Task<> initialize(Pass& pass);
  bool newcomers_lack(const Pass& pass, uint64_t slice) const;
  Task<> save_initialization(Pass& pass);

  Task<> reshape(Pass& pass);
  Task<> restripe(Pass& pass);
  Task<> clear_obstacle(Pass& pass, uint64_t slice);
  Task<> move_table(Pass& pass, TableMove move);
  TaskStatus status_of_reshape(const Pass& pass) const;

  void measure_rate(Pass& pass, Instant& since);
  bool is_paused(const Pass& pass) const;
  bool is_held_up() const { return Executor::current().now() < held_up_until_; }
  static Pause pause_for(TaskStatus::Kind kind);
  bool must_end(const Pass& pass) const;
  bool needs_repair(const Pass& pass, uint64_t slice) const;
  Task<> repair(Pass& pass, uint64_t slice);
  Task<RepairResult> retry(Pass& pass, uint64_t slice, RepairMode mode, ReadRetries& retries);
  Task<> save_progress(Pass& pass);
  LabelEdit take_progress(Pass& pass) const;
  Task<> clear_rebuilt_blocks(Pass& pass, const Member& member);
  Task<> finish(Pass& pass);

  Host& host_;
  const MemberSet& members_;
  DirtyMap& regions_;
  Doubts& doubts_;
  const SpaceMap& space_;
  Coverage& coverage_;
  const Checksums& checksums_;
  Ledger& ledger_;
  Flusher& flusher_;
  Allocator& allocator_;
  Journal& journal_;
  ArrayVolume& volume_;
  Membership& membership_;
  Restriper& restriper_;
  Reshaper& reshaper_;
  const Timing timing_;

  Throttle throttle_;
  RepairMode scrub_mode_;
  Pause pause_ = Pause::nothing;
  bool stopping_ = false;
  int interruptions_ = 0;
  std::string trouble_;
  Instant held_up_until_;  // Until then, a reshape that has met damage lets a scrub go first.
  Semaphore passing_;
  Signal changed_;
  Signal pass_is_ending_;
  const Pass* pass_ = nullptr;
  uint64_t bytes_per_second_ = 0;
};

}  // namespace gfraid
