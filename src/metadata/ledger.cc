#include "metadata/ledger.h"

#include <algorithm>

#include "base/log.h"
#include "base/signal.h"

namespace gfraid {
namespace {

// Far more than any array reaches. Starting from a higher count could lead to a generation that no
// label may have, or make md's event count wrap round.
constexpr uint64_t kMaxCountAtStart = uint64_t{1} << 61;

// A stale member that is made active is not sure to stay so until it has had a label.
bool lacks_a_member(const Label& label) {
  return label.active_slots() < label.geometry.slots() ||
         std::ranges::any_of(
             label.members,
             [](const MemberRecord& member) {
               return member.state == MemberState::active && member.left_generation != 0;
             });
}

void copy_errors(const Member& member, MemberRecord& record) {
  record.errors = member.errors();
  record.is_failing = member.health().is_worn();
}

}  // namespace

Ledger::Ledger(const OpenedArray& array, Host& host, MemberSet& members, MdMirror& md,
               DirtyMap& regions, const LostBytes& lost, Doubts& doubts, const SpaceMap& space,
               Coverage& coverage, bool read_only)
    : host_(host),
      members_(members),
      md_(md),
      regions_(regions),
      lost_(lost),
      doubts_(doubts),
      space_(space),
      coverage_(coverage),
      read_only_(read_only),
      label_(array.label),
      committed_(std::make_shared<Label>(label_)) {
  if (!read_only &&
      std::max({label_.generation, label_.md_events, md_.events()}) > kMaxCountAtStart) {
    throw Error(
        "the metadata of {} counts more updates than any array has had, so it can only be read; "
        "copy its data out with: gfraid dump DEVICE...",
        label_.name);
  }
  for (const MemberRecord& record : label_.members) {
    if (!record.is_live() || array.find_opened(record.uuid) != nullptr) continue;
    const auto refusal = std::ranges::find(array.refusals, record.uuid, &RefusedMember::uuid);
    const bool absent = refusal == array.refusals.end();
    absentees_.push_back({record.uuid, {absent ? FailureCause::absent : refusal->cause}});
  }
}

std::shared_ptr<const Label> Ledger::committed() const {
  const std::lock_guard lock(committed_mutex_);
  return committed_;
}

Task<Errno> Ledger::commit() { return on(home(), commit_at_home()); }

Task<Errno> Ledger::commit(LabelEdit edit) { return on(home(), commit_at_home(std::move(edit))); }

Task<Errno> Ledger::commit_marks() { return on(home(), commit_marks_at_home()); }

Task<Errno> Ledger::begin_log_epoch(uint64_t epoch) {
  return on(home(), begin_log_epoch_at_home(epoch));
}

void Ledger::require_writable() const {
  if (read_only_) throw Error("{} is read-only; start it without --read-only", name());
}

Task<> Ledger::commit_or_throw(std::optional<LabelEdit> edit) {
  Task<Errno> committing = on(home(), commit_at_home(std::move(edit)));
  const Errno error = co_await committing;
  if (error != 0) throw Error("{0} has failed; see: gfraid status {0}", name());
}

Task<Errno> Ledger::commit_failures() {
  if (members_.has_uncommitted_failures()) co_return co_await commit();
  co_return members_.has_halted() ? EIO : 0;
}

Task<Errno> Ledger::commit_marks_at_home() {
  const Permit turn = co_await marking_.acquire();
  if (!regions_.has_new_marks()) co_return 0;
  co_return co_await commit();
}

// Rule 3. Until now the log has shown what an older copy of a member lacks. The extra round before
// the log is voided makes that copy's label too old to pass for current.
Task<Errno> Ledger::begin_log_epoch_at_home(uint64_t epoch) {
  const Errno error = co_await commit_at_home(std::nullopt);
  if (error != 0) co_return error;
  label_.log_epoch = epoch;
  co_return co_await commit();
}

// Commits twice, so that the mark reaches both copies of the label, and the loss of either does not
// make the array look older.
Task<Errno> Ledger::commit_new_mark() {
  GFRAID_CHECK_ON(home());
  wants_mark_ = true;
  const Errno error = co_await commit();
  if (error != 0) co_return error;
  co_return co_await commit();
}

Task<Errno> Ledger::start_rebuild(edit::StartRebuild edit, const OpenedMember& opened) {
  apply(edit);
  members_.attach(*label_.find(opened.uuid), opened);
  joining_ = opened.uuid;
  const Errno error = co_await commit();
  publish();
  joining_.reset();
  co_return error;
}

void Ledger::publish() {
  const auto publish_roster = [this] { members_.publish(label_.placement()); };
  if (!joining_) return publish_roster();
  regions_.note_join(*joining_, publish_roster);
}

// The member being replaced takes writes until the commit is done, since a power cut before that
// would bring it back as the active one.
Task<Errno> Ledger::activate(const Member& member) {
  const MemberRecord* active = label().find(member.slot(), MemberState::active);
  const std::shared_ptr<Member> predecessor = active ? members_.find(active->uuid) : nullptr;
  apply(edit::Activate{member.uuid(), !space_.is_all(Space::used, {0, label_.geometry.slices()})});
  const Errno error = co_await commit();
  if (error == 0 && predecessor) release(*predecessor);
  co_return error;
}

// It too takes writes until the commit is done.
Task<Errno> Ledger::dismiss(Member& member) {
  const LabelEdit edit = edit::Dismiss{member.uuid()};
  const Errno error = co_await commit(edit);
  if (error == 0) release(member);
  co_return error;
}

void Ledger::release(Member& member) {
  members_.detach(member.uuid());
  publish();
  member.mark_dropped();
}

void Ledger::apply(const LabelEdit& edit) {
  GFRAID_CHECK_ON(home());
  GFRAID_CHECK(!read_only_);
  const int parities = label_.geometry.parity_members;
  apply_edit(edit, label_);
  if (label_.geometry.parity_members != parities) publish();
}

void Ledger::require_no_reshape() const {
  if (!label().reshape) return;
  throw Error("{0} is being reshaped or grown; first run: gfraid wait {0}", name());
}

// Rule 36. md is locked out first, or a cut could leave it free to write by the old geometry.
Task<> Ledger::begin_reshape(edit::BeginReshape edit) {
  locks_md_ = true;
  co_await commit_or_throw();
  {
    const Permit lock = co_await committing_.acquire();
    locks_md_ = false;
    const std::vector<OpenedMember> newcomers = co_await bring_up_to_date(edit.newcomers);
    apply(edit);
    frontier_ = 0;
    for (const OpenedMember& opened : newcomers) {
      members_.detach(opened.uuid);
      members_.attach(*label_.find(opened.uuid), opened);
    }
    publish();
  }
  co_await commit_or_throw();
}

// Gives them the last label. If the next is cut short, they count as current by it all the same.
Task<std::vector<OpenedMember>> Ledger::bring_up_to_date(std::span<const Uuid> spares) {
  std::vector<MemberSet::Entry> entries = members_.spares();
  std::erase_if(entries, [spares](const MemberSet::Entry& entry) {
    return std::ranges::count(spares, entry.member->uuid()) == 0;
  });
  TaskGroup writes;
  for (const MemberSet::Entry& entry : entries) {
    const Blocks bytes(encode_label(*committed_, entry.member->uuid()));
    writes.spawn(entry.member->write_metadata(
        DiskIo(DiskIo::Operation::durable_write, kLabelOffsets[0], bytes)));
  }
  co_await writes.join();

  std::vector<OpenedMember> opened;
  for (const MemberSet::Entry& entry : entries) {
    if (!entry.member->has_failed()) opened.push_back(entry.as_member());
  }
  if (opened.size() == spares.size()) co_return opened;
  throw Error(
      "a new device has failed, so {0} is as it was, with the new devices as spares. See which "
      "with: "
      "gfraid status {0}; then remove them all, and try again without that one",
      name());
}

// The regions and the zones change their number, so no commit may be under way.
Task<> Ledger::finish_reshape(const edit::FinishReshape& edit) {
  const Permit lock = co_await committing_.acquire();
  GFRAID_CHECK(regions_.regions_to_resync() == 0);
  label_.regions = regions_.snapshot().bits;
  coverage_.copy_to(label_);
  apply(edit);
  regions_.resize(label_);
  coverage_.resize(label_);
  publish();
}

// All callers that arrive during one commit share the next.
Task<Errno> Ledger::commit_at_home(std::optional<LabelEdit> edit) {
  GFRAID_CHECK_ON(home());
  if (const auto* finish = edit ? std::get_if<edit::FinishReshape>(&*edit) : nullptr) {
    co_await finish_reshape(*finish);
  } else if (edit) {
    apply(*edit);
  }
  const uint64_t request = ++commits_requested_;
  const Permit lock = co_await committing_.acquire();
  if (members_.has_halted()) co_return EIO;
  if (commits_done_ >= request) co_return 0;

  const uint64_t covered = commits_requested_;
  regions_.insist_on_written_bits(lacks_a_member(label_) || lacks_a_member(*committed_));
  const DirtyMap::Snapshot snapshot = regions_.snapshot();
  const Errno error = co_await write_until_all_agree(snapshot);
  if (error != 0) co_return error;
  regions_.mark_durable(snapshot);
  commits_done_ = covered;
  co_return 0;
}

Task<Errno> Ledger::write_until_all_agree(const DirtyMap::Snapshot& snapshot) {
  label_.regions = snapshot.bits;
  label_.is_in_use = snapshot.in_use;
  label_.has_every_written_bit = regions_.has_every_written_bit();
  label_.lost_bytes = lost_.snapshot();
  label_.doubts = doubts_.snapshot_for(label_);
  label_.has_unsynced_space = space_.has_unsynced();
  label_.has_displaced_zeros &= label_.has_unsynced_space;
  const bool has_moved = label_.reshape && label_.reshape->frontier < frontier_;
  if (has_moved) label_.reshape->frontier = frontier_;
  const bool is_dirty =
      snapshot.in_use || label_.has_unsynced_space || label_.doubts.find({Doubt::torn}) != nullptr;
  std::vector<Departure> dropped;
  Label round;
  uint64_t gap_openings = 0;
  for (bool agreed = false; !agreed;) {
    if (!has_enough_members()) co_return EIO;
    const std::vector<Member*> members = listed_members();
    for (const Member* member : members) copy_errors(*member, *label_.find(member->uuid()));
    ++label_.generation;
    if (std::exchange(wants_mark_, false)) label_.lineage.add({host_.random(), label_.generation});
    label_.md_events = md_.events();
    gap_openings = coverage_.copy_to(label_);
    round = label_;
    if (!read_only_) co_await write_round(round, members);

    std::vector<Departure> missed = std::exchange(absentees_, {});
    for (const Member* gone : members) {
      if (gone->has_failed()) {
        missed.push_back({gone->uuid(), gone->failure(), members_.find(gone->uuid())});
      }
    }
    // Counted after that list, since members can fail on other threads at any moment.
    if (!has_enough_members()) co_return EIO;
    drop(missed, round);
    dropped.insert(dropped.end(), missed.begin(), missed.end());
    label_.base_generation = label_.generation;
    // A stale member that was made active has had a label now. See fall_back_on_stale_members().
    for (MemberRecord& record : label_.members) {
      if (record.state == MemberState::active) record.left_generation = 0;
    }

    // The first round after a start still has an old base generation, which an absent member's
    // label may share. So a second round always follows.
    agreed = std::exchange(has_own_base_, true) && missed.empty();
    wants_mark_ |= !agreed;
    if (agreed && !read_only_) {
      co_await md_.update(round, members, {is_dirty, locks_md_ || round.would_mislead_md()},
                          host_.unix_time());
      agreed = std::ranges::none_of(members, &Member::has_failed);
    }
  }

  GFRAID_CHECK(round.base_generation + 1 == round.generation);
  GFRAID_CHECK(dropped.empty() || round.lineage != committed_->lineage);  // Rule 19.
  if (round.lineage != committed_->lineage && !read_only_) co_await store_last_mark(round);
  {
    const std::lock_guard lock(committed_mutex_);
    committed_ = std::make_shared<Label>(std::move(round));
  }
  coverage_.mark_durable(gap_openings);
  members_.update_from(*committed_);
  if (!dropped.empty() || has_moved) publish();
  for (const Departure& departure : dropped) {
    if (departure.member) departure.member->mark_dropped();
    announce(departure);
  }
  co_return 0;
}

Task<> Ledger::retry_storing_mark() {
  GFRAID_CHECK_ON(home());
  if (mark_problem_.empty()) co_return;
  const Permit lock = co_await committing_.acquire();
  co_await store_last_mark(*committed_);
}

Task<> Ledger::store_last_mark(const Label& label) {
  std::string problem = co_await host_.store_last_mark(label);
  if (!problem.empty()) problem.insert(0, "this host may not notice a start from older members: ");
  if (!problem.empty() && mark_problem_.empty()) log::warning("{}: {}", name(), problem);
  mark_problem_ = std::move(problem);
}

Task<> Ledger::write_round(const Label& round, const std::vector<Member*>& members) {
  GFRAID_CHECK(!read_only_ && round.has_sane_members());
  TaskGroup writes;
  for (MemberSet::Entry& entry : members_.in_service()) {
    if (std::ranges::count(members, entry.member.get()) == 0) continue;
    const Blocks bytes(encode_label(round, entry.member->uuid()));
    writes.spawn(entry.member->write_metadata(
        DiskIo(DiskIo::Operation::durable_write, kLabelOffsets[entry.next_label_copy], bytes)));
    entry.next_label_copy ^= 1;
  }
  co_await writes.join();
}

std::vector<Member*> Ledger::listed_members() const {
  std::vector<Member*> members;
  for (const MemberSet::Entry& entry : members_.in_service()) {
    if (label_.find(entry.member->uuid()) != nullptr) members.push_back(entry.member.get());
  }
  return members;
}

int Ledger::count_working_members() const {
  return static_cast<int>(std::ranges::count_if(listed_members(), [this](const Member* member) {
    return !member->has_failed() && label_.find(member->uuid())->state == MemberState::active;
  }));
}

bool Ledger::has_enough_members() {
  const int working = count_working_members();
  if (working < label_.geometry.data_members) {
    std::string failures;
    for (const Member* member : listed_members()) {
      if (!member->has_failed()) continue;
      failures += fmt::format("; {}: {}", member->path(), member->failure().describe());
    }
    members_.halt(fmt::format(
        "{0} has failed: it needs {1} members and has {2}{3}. It has stopped writing, so nothing "
        "is destroyed. Bring the members back, then run: gfraid stop {0}; gfraid start {0}",
        label_.name, label_.geometry.data_members, working, failures));
  }
  return !members_.has_halted();
}

// `missed` is the label of the round that did not reach the departing members.
void Ledger::drop(const std::vector<Departure>& departures, const Label& missed) {
  for (const Departure& departure : departures) {
    MemberRecord* record = label_.find(departure.uuid);
    if (record == nullptr) continue;
    GFRAID_CHECK(record->is_live() && (!departure.member || departure.member->has_failed()));
    record->state = MemberState::failed;
    record->forget_progress();
    record->failure = departure.failure;
    record->failure.unix_time = host_.unix_time();
    record->left_generation = missed.base_generation;
    record->left_history = missed.history;
    if (departure.failure.cause == FailureCause::truncated ||
        (departure.member && departure.member->disk()->presence() == Presence::shrunk)) {
      record->rule_out_catching_up();
    }
    if (departure.member) copy_errors(*departure.member, *record);
    members_.detach(departure.uuid);
  }
  GFRAID_CHECK(label_.active_slots() >= label_.geometry.data_members);  // Rule 8.
  if (departures.empty()) return;
  label_.history = {host_.random(), label_.history.current};

  // Rule 37: the label that drops a member names every region in which a write may go without it.
  regions_.insist_on_written_bits(true);
  label_.regions.written = regions_.snapshot().bits.written;
  for (size_t i = 0; i < label_.region_count(); ++i) {
    if (missed.regions.written[i]) label_.regions.written[i] = true;
  }
  label_.has_every_written_bit = regions_.has_every_written_bit();
}

void Ledger::announce(const Departure& departure) {
  const MemberRecord* record = label_.find(departure.uuid);
  if (record == nullptr) return;
  const std::string path = departure.member ? departure.member->path() : "";
  host_.announce(
      {Event::Kind::member_failed,
       fmt::format("{}: the member in slot {}{} is out, because {}", label_.name, record->slot,
                   path.empty() ? "" : " (" + path + ")", departure.failure.describe()),
       record->slot, path});
  if (label_.find(record->slot, MemberState::active) != nullptr) return;
  host_.announce({Event::Kind::degraded,
                  fmt::format("{0} is degraded, with {1} of {2} members; see: gfraid status {0}",
                              label_.name, label_.active_slots(), label_.geometry.slots()),
                  record->slot, path});
}

Task<Errno> mark_durably(DirtyMap::RegionPin& pin, bool unlogged, Ledger& ledger) {
  if (pin.mark(unlogged)) co_return 0;
  // A second commit is needed only if a member has left during the first.
  Errno error = 0;
  do {
    error = co_await ledger.commit_marks();
  } while (!pin.mark(unlogged) && error == 0);
  co_return error;
}

}  // namespace gfraid
