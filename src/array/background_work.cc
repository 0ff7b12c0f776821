#include "array/background_work.h"

#include <algorithm>

#include "array/repair_order.h"
#include "base/log.h"

namespace gfraid {
namespace {

using Kind = TaskStatus::Kind;

// A pass goes on past slices that cannot be read yet, until there are this many.
constexpr size_t kMostWaitingSlices = 1024;
// Saving progress costs a flush and a label write.
constexpr int kTicksBetweenSaves = 2;

bool is_scrub(Kind kind) { return kind == Kind::scrub || kind == Kind::check; }

bool is_reshape(Kind kind) { return kind == Kind::grow || kind == Kind::reshape; }

// Nobody has asked for these, and they give way to all else.
bool is_chore(Kind kind) { return kind == Kind::checksum || kind == Kind::initialize; }

Kind kind_of(const MemberRecord& member, const Label& label) {
  if (member.scope == RebuildScope::new_parity) return Kind::add_parity;
  if (label.find(member.slot, MemberState::active) != nullptr) return Kind::replace;
  return member.scope == RebuildScope::everything ? Kind::rebuild : Kind::catch_up;
}

std::string describe(const ScrubRecord& scrub) {
  std::string text = fmt::format("{} blocks damaged, {} healed, {} rows undecided",
                                 scrub.damaged_blocks, scrub.healed_blocks, scrub.undecided_rows);
  if (scrub.accepted_rows > 0) text += fmt::format(", {} accepted unproven", scrub.accepted_rows);
  if (scrub.unchecked_rows > 0) {
    text += fmt::format("; {} rows could not be checked, for want of parity", scrub.unchecked_rows);
  }
  return text;
}

Instant now() { return Executor::current().now(); }

}  // namespace

BackgroundWork::BackgroundWork(Metadata& metadata, Allocator& allocator, Journal& journal,
                               ArrayVolume& volume, Membership& membership, Restriper& restriper,
                               Reshaper& reshaper, const Platform& platform,
                               const ArrayOptions& options)
    : host_(metadata.host),
      members_(metadata.members),
      regions_(metadata.regions),
      doubts_(metadata.doubts),
      space_(metadata.space),
      coverage_(metadata.coverage),
      checksums_(metadata.checksums),
      ledger_(metadata.ledger),
      flusher_(metadata.flusher),
      allocator_(allocator),
      journal_(journal),
      volume_(volume),
      membership_(membership),
      restriper_(restriper),
      reshaper_(reshaper),
      timing_(options.timing),
      throttle_(volume, geometry(), platform.plan),
      scrub_mode_(ledger_.label().scrub.state == ScrubState::checking ? RepairMode::check
                                                                      : RepairMode::heal) {
  throttle_.limit(options.task_bytes_per_second);
}

void BackgroundWork::stop() {
  stopping_ = true;
  wake();
}

void BackgroundWork::wake() {
  GFRAID_CHECK_ON(ledger_.home());
  changed_.notify_all();
}

void BackgroundWork::pause(bool paused) {
  const std::optional<TaskStatus> task = status();
  pause_ = !paused ? Pause::nothing : task ? pause_for(task->kind) : Pause::everything;
  trouble_.clear();
  held_up_until_ = {};
  wake();
}

void BackgroundWork::limit(uint64_t bytes_per_second) {
  throttle_.limit(bytes_per_second);
  wake();
}

Task<> BackgroundWork::begin_scrub(RepairMode mode) {
  ledger_.require_writable();
  if (ledger_.label().scrub.state != ScrubState::idle) {
    throw Error("{} is being scrubbed already; wait for that, or cancel it", ledger_.name());
  }
  scrub_mode_ = mode;
  wake();
  const LabelEdit edit = edit::SaveScrub{
      {.state = mode == RepairMode::check ? ScrubState::checking : ScrubState::healing,
       .finished_unix_time = ledger_.label().scrub.finished_unix_time}};
  co_await ledger_.commit_or_throw(edit);
}

Task<> BackgroundWork::cancel() {
  const Permit idle = co_await interrupt();
  const std::optional<TaskStatus> task = status();
  if ((!task || is_chore(task->kind)) && pause_ != Pause::nothing) co_return pause(false);
  if (!task) throw Error("{} has no task to cancel", ledger_.name());
  if (task->kind == Kind::checksum) {
    throw Error(
        "{0} is computing its checksums; pause that, limit its rate, or run: gfraid "
        "checksums {0} off",
        ledger_.name());
  }
  if (task->kind == Kind::initialize) {
    throw Error(
        "{} is initializing its unused space, which md needs; pause that, or limit its rate",
        ledger_.name());
  }
  if (is_reshape(task->kind)) {
    if (ledger_.label().scrub.state == ScrubState::idle) {
      throw Error("a reshape or growth of {} cannot be undone; pause it, or limit its rate",
                  ledger_.name());
    }
  } else if (task->kind == Kind::resync) {
    throw Error("{} has no redundancy until its resync is done; pause that, or limit its rate",
                ledger_.name());
  }
  if (is_scrub(task->kind) || is_reshape(task->kind)) {
    ScrubRecord scrub = ledger_.label().scrub;
    scrub.state = ScrubState::idle;
    scrub.was_cancelled = true;
    const LabelEdit edit = edit::SaveScrub{scrub};
    co_await ledger_.commit_or_throw(edit);
  } else {
    co_await membership_.cancel_rebuilds();
  }
  pause(false);
}

Task<Permit> BackgroundWork::interrupt() {
  ++interruptions_;
  wake();
  Permit permit = co_await passing_.acquire();
  --interruptions_;
  co_return permit;
}

Task<> BackgroundWork::run() {
  while (!stopping_) {
    if (const std::optional<Pass> next = plan(); !next || is_paused(*next)) {
      co_await changed_.wait();
      continue;
    }
    const Permit turn = co_await passing_.acquire();
    std::optional<Pass> pass = plan();
    if (!pass) continue;
    pass_ = &*pass;
    bytes_per_second_ = 0;
    Task<> work = pass->kind == Kind::initialize ? initialize(*pass)
                  : is_reshape(pass->kind)       ? reshape(*pass)
                                                 : work_through(*pass);
    co_await work;
    if (pass->saved_slice >= pass->end_slice) co_await finish(*pass);
    pass_ = nullptr;
  }
}

std::optional<BackgroundWork::Pass> BackgroundWork::plan() const {
  if (members_.has_halted() || ledger_.is_read_only()) return std::nullopt;
  const Label& label = ledger_.label();
  Pass pass{.kind = Kind::resync, .roster = members_.roster(), .end_slice = geometry().slices()};
  const auto in_roster = [&](const Uuid& uuid) {
    return std::ranges::count(pass.roster->members(), uuid, &Member::uuid) > 0 &&
           members_.find(uuid);
  };
  if (const RepairLeg leg = plan_repair(label, regions_, space_, in_roster); !leg.members.empty()) {
    for (const MemberRecord* record : leg.members) {
      pass.targets.push_back(members_.find(record->uuid));
      pass.kind = std::min(pass.kind, kind_of(*record, label));
    }
    pass.earlier = leg.members.front()->rebuilt_slices(geometry().slices());
    pass.first_slice = pass.next_slice = leg.slices.begin;
    pass.end_slice = leg.slices.end;
    pass.last_join = leg.last_join;
    return pass;
  }

  if (regions_.regions_to_resync() > 0) return pass;
  const bool is_scrubbing = label.scrub.state != ScrubState::idle;
  const bool is_scrub_first = is_scrubbing && (is_held_up() || label.scrub.next_slice > 0);
  if (label.reshape && !is_scrub_first) {
    const bool grows = label.final_geometry().size_bytes() > label.size_bytes();
    pass.kind = grows ? Kind::grow : Kind::reshape;
    return pass;
  }
  if (is_scrubbing) {
    pass.kind = label.scrub.state == ScrubState::healing ? Kind::scrub : Kind::check;
    pass.first_slice = pass.next_slice = label.scrub.next_slice;
    pass.earlier.insert({0, pass.first_slice});
    return pass;
  }

  if (coverage_.has_gaps() && can_close_gaps()) {
    pass.kind = Kind::checksum;
    pass.gaps = coverage_.gaps();
    return pass;
  }

  pass.kind = Kind::initialize;
  for (const auto& member : pass.roster->members()) {
    const MemberRecord* record = label.find(member->uuid());
    if (record == nullptr || record->state != MemberState::active) continue;
    if (!record->is_initialized()) pass.targets.push_back(member);
  }
  if (pass.targets.empty() && !space_.has_unsynced()) return std::nullopt;
  return pass;
}

Task<> BackgroundWork::work_through(Pass& pass) {
  const uint64_t width = geometry().slice_width_bytes();
  const uint64_t slices_per_region = regions_.slices_per_region();
  TaskGroup repairs;
  throttle_.begin_pass();
  Instant last_save = now();
  // A slice that has been found to need a visit, though it may be only filled, and not yet used.
  std::optional<uint64_t> chosen;
  pass.saved_slice = pass.first_slice;

  while (pass.frontier() < pass.end_slice && !must_end(pass)) {
    const bool has_more = pass.next_slice < pass.end_slice;
    if (now() - last_save >= kTicksBetweenSaves * timing_.tick) {
      measure_rate(pass, last_save);
      co_await save_progress(pass);
      if (pass.kind == Kind::checksum && !can_close_gaps()) break;
    } else if (const Range gap = pass.roster->placement().gap(); gap.contains(pass.next_slice)) {
      doubts_.erase(geometry().rows_of(gap));
      pass.next_slice = gap.end;
    } else if (has_more && !needs_repair(pass, pass.next_slice)) {
      pass.next_slice =
          std::min(geometry().slices(), round_up(pass.next_slice + 1, slices_per_region));
    } else if (has_more && pass.next_slice != chosen &&
               (pass.kind == Kind::checksum || !space_.is_used(pass.next_slice))) {
      const Range rest{pass.next_slice, geometry().slices()};
      Task<uint64_t> skipping = space_.is_used(rest.begin) ? skip_covered(pass, rest.begin)
                                                           : allocator_.skip_unused(rest);
      pass.next_slice = co_await skipping;
      if (pass.next_slice == rest.begin) chosen = rest.begin;
    } else if (const std::optional<Instant> start = throttle_.next_start(pass.in_flight);
               !has_more || !start || pass.waiting >= kMostWaitingSlices) {
      co_await changed_.wait();
    } else if (now() < *start) {
      co_await changed_.wait_for(*start - now());
    } else {
      throttle_.note_start();
      pass.moved_bytes += width;
      repairs.spawn(repair(pass, pass.next_slice++));
    }
  }
  pass.is_ending = true;
  pass_is_ending_.notify_all();
  co_await repairs.join();
  GFRAID_CHECK(pass.in_flight == 0 && pass.waiting == 0);
  co_await save_progress(pass);
}

void BackgroundWork::measure_rate(Pass& pass, Instant& since) {
  const std::chrono::duration<double> elapsed = now() - std::exchange(since, now());
  const auto bytes = static_cast<double>(std::exchange(pass.moved_bytes, 0));
  bytes_per_second_ = static_cast<uint64_t>(bytes / elapsed.count());
}

// A pause made during a task that adds no redundancy must not hold up one that does.
BackgroundWork::Pause BackgroundWork::pause_for(Kind kind) {
  if (kind == Kind::initialize) return Pause::initialization;
  if (kind == Kind::checksum) return Pause::checksum;
  if (is_reshape(kind)) return Pause::reshape;
  return is_scrub(kind) ? Pause::scrub : Pause::everything;
}

bool BackgroundWork::is_paused(const Pass& pass) const {
  return pause_ == Pause::everything || pause_ == pause_for(pass.kind) ||
         (is_reshape(pass.kind) && is_held_up());
}

bool BackgroundWork::must_end(const Pass& pass) const {
  if (pass.kind == Kind::initialize && coverage_.has_gaps() && can_close_gaps()) return true;
  return stopping_ || is_paused(pass) || interruptions_ > 0 || members_.has_halted() ||
         pass.roster != members_.roster() ||
         (is_chore(pass.kind) && ledger_.label().scrub.state != ScrubState::idle);
}

// If `slice` needs no repair, neither does the rest of its region. A member that is catching up
// takes every new write, so it lacks only the regions that were dirty when it joined. But rows in
// doubt are visited too, since its old blocks may help to decide them.
bool BackgroundWork::needs_repair(const Pass& pass, uint64_t slice) const {
  const Range rest = geometry().rows_of({slice, round_up(slice + 1, regions_.slices_per_region())});
  if (pass.kind == Kind::resync) {
    return regions_.needs_resync(slice) || doubts_.intersects({Doubt::torn}, rest);
  }
  return pass.kind != Kind::catch_up || regions_.is_missed(slice, pass.last_join) ||
         doubts_.intersects(rest) || std::ranges::any_of(pass.targets, [&](const auto& member) {
           const MemberRecord* record = ledger_.label().find(member->uuid());
           return record != nullptr && record->scope != RebuildScope::written_regions;
         });
}

Task<> BackgroundWork::repair(Pass& pass, uint64_t slice) {
  pass.unfinished.insert(slice);
  RepairMode mode = is_scrub(pass.kind) ? scrub_mode_ : RepairMode::rebuild;
  if (pass.kind == Kind::checksum) mode = RepairMode::sum;
  ReadRetries retries(timing_);
  ++pass.in_flight;
  RepairResult result = co_await volume_.repair(slice, mode, retries);
  --pass.in_flight;
  if (result.error == EAGAIN) result = co_await retry(pass, slice, mode, retries);
  pass.totals.damaged_blocks += result.damaged_blocks;
  pass.totals.healed_blocks += result.healed_blocks;
  pass.totals.undecided_rows += result.undecided_rows;
  pass.totals.accepted_rows += result.accepted_rows;
  pass.totals.unchecked_rows += result.unchecked_rows;
  if (result.error == 0) pass.unfinished.erase(slice);
  if (result.error == ENOSPC) {
    pause_ = Pause::everything;
    trouble_ =
        "the task has paused: more ranges are unreadable than the label can list. Rewrite or "
        "discard the lost ranges, then resume it";
    log::error("{}: {}", ledger_.name(), trouble_);
  }
  wake();
}

Task<RepairResult> BackgroundWork::retry(Pass& pass, uint64_t slice, RepairMode mode,
                                         ReadRetries& retries) {
  ++pass.waiting;
  wake();
  RepairResult result{EAGAIN};
  while (result.error == EAGAIN && !pass.is_ending) {
    co_await pass_is_ending_.wait_for(retries.next_pause());
    if (!pass.is_ending) result = co_await volume_.repair(slice, mode, retries);
  }
  --pass.waiting;
  co_return result;
}

Task<> BackgroundWork::save_progress(Pass& pass) {
  const uint64_t frontier = pass.frontier();
  const uint64_t written = flusher_.ticket();
  Errno error = co_await checksums_.save();  // Rule 27.
  if (error == 0) error = co_await flusher_.flush(written);
  // Commit an extra label, so that a copy of a member from before the flush is seen to be outdated.
  if (error == 0 && !pass.targets.empty()) error = co_await ledger_.commit();
  if (error != 0) co_return;

  GFRAID_CHECK(frontier >= pass.saved_slice && frontier <= pass.frontier());  // Rule 14.
  pass.saved_slice = frontier;
  if (pass.kind == Kind::resync) regions_.mark_synced_below(frontier);
  if (pass.kind == Kind::checksum) close_gaps(pass);
  const bool has_record = pass.kind != Kind::resync && pass.kind != Kind::checksum;
  Task<Errno> committing = has_record ? ledger_.commit(take_progress(pass)) : ledger_.commit();
  co_await committing;
}

LabelEdit BackgroundWork::take_progress(Pass& pass) const {
  if (!is_scrub(pass.kind)) {
    edit::SaveRebuild edit{.slices = {pass.first_slice, pass.saved_slice}};
    for (const auto& member : pass.targets) {
      if (!member->has_failed()) edit.members.push_back(member->uuid());
    }
    return edit;
  }
  const RepairResult found = std::exchange(pass.totals, {});
  ScrubRecord scrub = ledger_.label().scrub;
  scrub.next_slice = pass.saved_slice;
  scrub.damaged_blocks += found.damaged_blocks;
  scrub.healed_blocks += found.healed_blocks;
  scrub.undecided_rows += found.undecided_rows;
  scrub.accepted_rows += found.accepted_rows;
  scrub.unchecked_rows += found.unchecked_rows;
  return edit::SaveScrub{scrub};
}

// Clears the slot's `no_witness` entries by repairing their slices. They had to stay on record
// until the rebuild ended, because until then the slot's former member could have come back.
Task<> BackgroundWork::clear_rebuilt_blocks(Pass& pass, const Member& member) {
  pass.roster = members_.roster();
  const DoubtRecord doubts = doubts_.copy();
  const RangeSet* untrusted = doubts.find({Doubt::no_witness, member.slot()});
  if (untrusted == nullptr || !member.is_active()) co_return;
  RangeSet rows = *untrusted;
  for (const Range lost : doubts.irreplaceable_rows(member.slot()).ranges()) rows.erase(lost);
  while (!rows.empty() && !must_end(pass)) {
    const uint64_t slice =
        rows.first_within({0, ~uint64_t{0}})->begin / geometry().rows_per_slice();
    rows.erase(geometry().rows_of({slice, slice + 1}));
    ReadRetries retries(timing_);
    co_await volume_.repair(slice, RepairMode::heal, retries);
  }
}

Task<> BackgroundWork::finish(Pass& pass) {
  if (pause_ == pause_for(pass.kind) && pause_ != Pause::everything) pause_ = Pause::nothing;
  if (is_chore(pass.kind)) co_return;
  for (const auto& member : pass.targets) {
    const MemberRecord* record = ledger_.label().find(member->uuid());
    const bool is_done = record != nullptr && record->synced_slices == geometry().slices();
    if (is_done) co_await membership_.activate(member);
  }
  for (const auto& member : pass.targets) co_await clear_rebuilt_blocks(pass, *member);
  if (pass.kind == Kind::resync) log::info("{}: parity is in sync", ledger_.name());
  if (!is_scrub(pass.kind)) co_return;

  held_up_until_ = {};
  ScrubRecord scrub = ledger_.label().scrub;
  scrub.state = ScrubState::idle;
  scrub.finished_unix_time = host_.unix_time();
  const LabelEdit edit =
      edit::SaveScrub{scrub, pass.first_slice == 0 && pass.roster->is_whole() && !doubts_.any()};
  const Errno error = co_await ledger_.commit(edit);
  if (error != 0) co_return;
  host_.announce({Event::Kind::scrub_done,
                  fmt::format("{}: the scrub is done: {}", ledger_.name(), describe(scrub))});
}

std::optional<TaskStatus> BackgroundWork::status() const {
  const std::optional<Pass> next = pass_ == nullptr ? plan() : std::nullopt;
  if (pass_ == nullptr && !next) return std::nullopt;
  const Pass& pass = pass_ != nullptr ? *pass_ : *next;
  if (is_reshape(pass.kind)) return status_of_reshape(pass);
  const uint64_t width = geometry().slice_width_bytes();
  const auto bytes_with = [&](Range slices) {
    if (pass.kind == Kind::initialize) return slices.size() * width;
    RangeSet visited = pass.earlier;
    visited.insert(slices);
    visited.erase(pass.roster->placement().gap());
    if (pass.kind == Kind::checksum) visited = visited.intersection(pass.gaps);
    uint64_t count = 0;
    for (const Range range : visited.ranges()) count += space_.count_data_slices(range);
    return count * width;
  };
  const uint64_t done_bytes = bytes_with({pass.first_slice, pass.frontier()});
  return TaskStatus{
      .kind = pass.kind,
      .done_bytes = done_bytes,
      .total_bytes = std::max({bytes_with({0, geometry().slices()}), done_bytes, width}),
      .bytes_per_second = pass_ != nullptr ? bytes_per_second_ : 0,
      .paused = is_paused(pass)};
}

}  // namespace gfraid
