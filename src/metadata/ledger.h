// The array's label, kept durable on all its members, and with it the record of who they are.
//
// A commit writes the label in *rounds*, until one reaches every member that it lists as live.
// Two rules make the label with the highest (base generation, generation) always the one to trust,
// whichever members a power cut leaves:
//
//   - A label's base is the generation of the round before it, if that round was completed.
//   - A member is dropped only after it has missed a round. So the label that drops it has a
//     higher base than any that the member holds.
//
// The second rule also means that members which fail together are detected together. If too many
// fail, the array *halts* before any of them is dropped, so all are still current on their return.
//
// A label gets a new mark only in a round that follows a completed one. So a member that holds a
// mark which the others lack holds the highest label too.
//
// Only the ledger changes the label. Others hand it a LabelEdit.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/semaphore.h"
#include "metadata/coverage.h"
#include "metadata/dirty_map.h"
#include "metadata/doubts.h"
#include "metadata/host.h"
#include "metadata/label_edit.h"
#include "metadata/lost_bytes.h"
#include "metadata/md_mirror.h"
#include "metadata/member_set.h"
#include "metadata/opened_array.h"
#include "metadata/space_map.h"

namespace gfraid {

class Ledger {
 public:
  // Live members that are not in `array.opened` are dropped by the first commit. If `read_only`,
  // commits change only what is in memory. Otherwise this throws Error if the generation or md's
  // event count is too high to go on counting.
  Ledger(const OpenedArray& array, Host& host, MemberSet& members, MdMirror& md, DirtyMap& regions,
         const LostBytes& lost, Doubts& doubts, const SpaceMap& space, Coverage& coverage,
         bool read_only);

  // From any executor:

  Executor& home() const { return members_.home(); }
  const std::string& name() const { return members_.array_name(); }
  // The label as of the last commit.
  std::shared_ptr<const Label> committed() const;
  bool is_read_only() const { return read_only_; }

  // Makes durable the label, the regions, the lost bytes, the doubts and the coverage as they are
  // now, and every failure so far. Fails only if the array has halted.
  Task<Errno> commit();
  // Applies `edit`, then commits. On the home executor, it is applied before the caller suspends,
  // unless it finishes a reshape.
  Task<Errno> commit(LabelEdit edit);
  // Commits only if a write may be waiting for its regions' marks, once other such commits are
  // done.
  Task<Errno> commit_marks();
  // Durably voids the log's records, except those of `epoch` and of the next.
  Task<Errno> begin_log_epoch(uint64_t epoch);
  // Commits only if some member's failure is not yet durable, and so is usually free. Nothing may
  // rely on a write that skipped or failed on a member until this has returned.
  Task<Errno> commit_failures();
  // The next commit records that the reshape's frontier has come so far, and then tells the roster.
  // By now, no cut may be able to undo the writes below it.
  void advance_frontier(uint64_t frontier) { frontier_ = frontier; }

  // For the admin's commands: these throw Error if the array is read-only, or has halted.
  void require_writable() const;
  Task<> commit_or_throw(std::optional<LabelEdit> edit = {});

  // On the home executor only:

  // The label with every edit so far, durable or not. It may change while the caller is suspended.
  const Label& label() const {
    GFRAID_CHECK_ON(home());
    return label_;
  }
  // The members that label() lists as active, and that have not failed since.
  int count_working_members() const;

  // Commits with a new mark, so that any copy of a member made until now is recognised as old.
  Task<Errno> commit_new_mark();
  // A warning for the admin while the host has failed to store the label's newest mark. Else empty.
  const std::string& mark_problem() const { return mark_problem_; }
  Task<> retry_storing_mark();
  // Each commits its edit. Then start_rebuild() puts the member into service, and activate() takes
  // out the member that it replaces, if any.
  Task<Errno> start_rebuild(edit::StartRebuild edit, const OpenedMember& opened);
  Task<Errno> activate(const Member& member);
  // Takes a member that is being rebuilt out of the label, and out of service.
  Task<Errno> dismiss(Member& member);

  // These two throw Error: the first during a reshape, and the second if a newcomer fails, or the
  // array halts.
  void require_no_reshape() const;
  Task<> begin_reshape(edit::BeginReshape edit);

 private:
  struct Departure {
    Uuid uuid;
    Failure failure;
    std::shared_ptr<Member> member;  // Null if it was never in service.
  };

  void apply(const LabelEdit& edit);
  void release(Member& member);
  void publish();
  Task<std::vector<OpenedMember>> bring_up_to_date(std::span<const Uuid> spares);
  Task<> finish_reshape(const edit::FinishReshape& edit);
  Task<Errno> commit_at_home(std::optional<LabelEdit> edit = {});
  Task<Errno> commit_marks_at_home();
  Task<Errno> begin_log_epoch_at_home(uint64_t epoch);
  Task<Errno> write_until_all_agree(const DirtyMap::Snapshot& snapshot);
  Task<> store_last_mark(const Label& label);
  Task<> write_round(const Label& round, const std::vector<Member*>& members);
  std::vector<Member*> listed_members() const;
  bool has_enough_members();
  void drop(const std::vector<Departure>& departures, const Label& missed);
  void announce(const Departure& departure);

  Host& host_;
  MemberSet& members_;
  MdMirror& md_;
  DirtyMap& regions_;
  const LostBytes& lost_;
  Doubts& doubts_;
  const SpaceMap& space_;
  Coverage& coverage_;
  const bool read_only_;
  Label label_;
  mutable BriefMutex committed_mutex_;
  std::shared_ptr<const Label> committed_;
  std::vector<Departure> absentees_;
  bool has_own_base_ = false;
  bool wants_mark_ = false;
  std::optional<Uuid> joining_;  // Any roster that is published may be the first that has it.
  bool locks_md_ = false;        // Whatever the label says.
  std::atomic<uint64_t> frontier_ = 0;
  std::string mark_problem_;

  Semaphore marking_;
  Semaphore committing_;
  uint64_t commits_requested_ = 0;
  uint64_t commits_done_ = 0;
};

// Marks the pinned regions, as Rule 1 requires before any write to them.
Task<Errno> mark_durably(DirtyMap::RegionPin& pin, bool unlogged, Ledger& ledger);

}  // namespace gfraid
