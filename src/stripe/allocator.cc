#include "stripe/allocator.h"

#include <algorithm>
#include <list>

#include "base/signal.h"

namespace gfraid {
namespace {

// Each may leave two units for the next flush to complete with zeros.
constexpr size_t kMostFilledRanges = 128;
// Keeps a record's header to one block.
constexpr size_t kMostRangesInARecord = 128;
// Of each member. Writes into that space wait for the step.
constexpr uint64_t kInitializationStepBytes = 8 * kMiB;

using Mode = RangeLock::Mode;

// Zeros that a device shows after a mere discard are enough for md, but are no promise to build on.
Space state_after_clearing(const Roster& roster) {
  const bool is_sure = std::ranges::none_of(roster.members(), [](const auto& member) {
    return member->disk()->info().discards && !member->disk()->info().zeroes_cheaply;
  });
  return is_sure ? Space::zeroed : Space::synced;
}

// Whether the member may lack zeros in unused space of that state.
bool lacks_zeros(const Member& member, Space state) {
  return state != Space::zeroed || !member.is_initialized();
}

Task<> zero_ranges(Member& member, std::vector<Range> ranges) {
  for (const Range range : ranges) co_await member.zero(range);
}

}  // namespace

Allocator::Allocator(Metadata& metadata, Journal& journal, Handover& handover)
    : members_(metadata.members),
      regions_(metadata.regions),
      doubts_(metadata.doubts),
      space_(metadata.space),
      store_(metadata.map_store),
      checksums_(metadata.checksums),
      ledger_(metadata.ledger),
      flusher_(metadata.flusher),
      journal_(journal),
      handover_(handover),
      geometry_(ledger_.label().geometry) {}

Task<Allocator::Fill> Allocator::begin_fill(Range slices) {
  Errno error = co_await keep_fills_few();
  const Range units = space_.units_around(slices);
  RangeLock::Hold hold = co_await locks_.acquire(units, Mode::shared);
  if (error != 0 || space_.has_any(Space::used, units)) co_return Fill{error};
  error = co_await heat(units);
  if (error != 0) co_return Fill{error};
  handover_.remove_fills(slices);  // Rule 31: a kill may tear them.
  co_return Fill{0, std::move(hold)};
}

void Allocator::end_fill(Range slices) {
  handover_.add_fill(slices);
  space_.fill(slices);
}

// For whatever may add a filled range, or split one.
Task<Errno> Allocator::keep_fills_few() {
  if (space_.filled_ranges() < kMostFilledRanges) co_return 0;
  co_return co_await claim_filled();
}

Task<Errno> Allocator::heat(Range units) {
  if (space_.is_all(Space::unsynced, units) || space_.heat(units)) co_return 0;
  const Errno error = co_await store_.save();
  GFRAID_CHECK(error != 0 || space_.heat(units));  // Rule 23.
  co_return error;
}

Task<Errno> Allocator::claim(Range slices) {
  const Errno error = co_await keep_fills_few();
  if (error != 0) co_return error;
  const Range units = space_.units_around(slices);
  const RangeLock::Hold hold = co_await locks_.acquire(units, Mode::exclusive);
  co_return co_await claim_locked({&units, 1});
}

Task<Errno> Allocator::claim_filled() {
  const std::vector<Range> locked = space_.filled_units({0, space_.slices()}).ranges();
  const RangeLock::Hold hold = co_await locks_.acquire(locked, Mode::exclusive);

  // Others may have claimed or freed some of them meanwhile.
  RangeSet remaining;
  for (const Range units : locked) remaining.insert(space_.filled_units(units));
  const std::vector<Range> units = remaining.ranges();
  co_return co_await claim_locked(units);
}

Task<Errno> Allocator::claim_locked(std::span<const Range> units) {
  std::list<DirtyMap::RegionPin> pins;
  std::vector<SpaceMap::Run> gaps;
  RangeSet filled;
  Errno error = 0;
  for (const Range range : units) {
    for (const SpaceMap::Run run : space_.runs(range)) {
      if (run.state == Space::used || error != 0) continue;
      error = co_await mark_durably(pins.emplace_back(regions_, run.slices), false, ledger_);
      if (error == 0 && run.state == Space::synced) error = co_await heat(run.slices);
      RangeSet empty;
      empty.insert(run.slices);
      for (const Range part : space_.filled_within(run.slices).ranges()) empty.erase(part);
      for (const Range gap : empty.ranges()) gaps.push_back({gap, run.state});
      filled.insert(space_.filled_units(run.slices));
    }
  }
  if (error != 0) co_return error;

  // As for any update, the roster comes after the marks.
  const std::shared_ptr<const Roster> roster = members_.roster();
  const bool has_zeroed = co_await zero_gaps(gaps, *roster);
  for (const SpaceMap::Run& gap : gaps) {
    if (SumTable* table = checksums_.table()) co_await table->fill(gap.slices, sum_of_zeros());
  }
  // A unit with nothing filled needs no record: the write that it is claimed for will name it.
  if (!filled.empty()) {
    error = co_await record_filled(filled.ranges(), *roster);
  } else if (has_zeroed) {
    error = co_await flush_zeros();
  }
  if (error != 0) co_return error;
  for (const Range range : units) space_.set(range, Space::used);
  co_return 0;
}

// Returns whether any member lacked those zeros.
Task<bool> Allocator::zero_gaps(std::span<const SpaceMap::Run> gaps, const Roster& roster) {
  const Permit turn = co_await zeroing_.acquire();
  TaskGroup writes;
  bool has_written = false;
  for (const auto& member : roster.members()) {
    std::vector<Range> bytes;
    for (const SpaceMap::Run& gap : gaps) {
      if (lacks_zeros(*member, gap.state)) bytes.push_back(geometry_.member_bytes_of(gap.slices));
    }
    if (bytes.empty()) continue;
    has_written = true;
    writes.spawn(zero_ranges(*member, std::move(bytes)));
  }
  co_await writes.join();
  co_return has_written;
}

// They leave a trace in the log, or an older copy of a member could pass for one that has them.
Task<Errno> Allocator::flush_zeros() {
  journal_.note_unlogged_write();
  return journal_.flush();
}

Task<Errno> Allocator::record_filled(std::vector<Range> units, const Roster& roster) {
  Errno error = co_await flusher_.flush();  // Rule 24.
  for (std::span<const Range> rest(units); !rest.empty() && error == 0;) {
    const std::span<const Range> part = rest.first(std::min(rest.size(), kMostRangesInARecord));
    rest = rest.subspan(part.size());
    static constexpr std::array kFilled = {LogExtent::Kind::filled};
    error = co_await record(part, roster, kFilled, [this, part] {
      for (const Range range : part) {
        handover_.remove_fills(range);
        space_.set(range, Space::used);
      }
    });
  }
  co_return error;
}

Task<Errno> Allocator::record(std::span<const Range> units, const Roster& roster,
                              std::span<const LogExtent::Kind> kinds,
                              std::function<void()> take_effect) {
  std::vector<MemberWrite> writes;
  for (const auto& member : roster.members()) {
    for (const Range range : units) {
      for (const LogExtent::Kind kind : kinds) {
        writes.push_back(
            {.member = member.get(), .range = geometry_.member_bytes_of(range), .mark = kind});
      }
    }
  }
  const LoggedUpdate update{.writes = writes, .take_effect = &take_effect};
  co_return co_await journal_.apply(update);
}

Task<Errno> Allocator::free(Range slices, Leaving leaving) {
  const bool zeroes = leaving == Leaving::zeros;
  Errno error = co_await keep_fills_few();
  if (error != 0) co_return error;
  const RangeLock::Hold hold = co_await locks_.acquire(slices, Mode::exclusive);
  const bool is_free =
      zeroes ? space_.is_all(Space::zeroed, slices) : !space_.has_any(Space::used, slices);
  if (is_free && space_.filled_within(slices).empty()) co_return 0;

  handover_.remove_fills(slices);  // Before the log can say that they are free.
  DirtyMap::RegionPin pin(regions_, slices);
  error = co_await mark_durably(pin, false, ledger_);
  if (error != 0) co_return error;
  const std::shared_ptr<const Roster> roster = members_.roster();
  const bool passes_down = zeroes || std::ranges::any_of(roster->members(), &Member::deallocates);
  const bool stays_in_sync = !passes_down && !regions_.needs_resync(slices) &&
                             !doubts_.intersects(geometry_.rows_of(slices));

  static constexpr std::array kKinds = {LogExtent::Kind::unused, LogExtent::Kind::zeros};
  error = co_await record({&slices, 1}, *roster, std::span(kKinds).first(zeroes ? 2 : 1), [&] {
    if (stays_in_sync) return free_in_sync(slices);
    space_.set(slices, Space::unsynced);
  });
  if (error != 0 || !passes_down) co_return error;

  if (zeroes) {
    error = co_await flusher_.flush();
    if (error == 0) space_.set(slices, state_after_clearing(*roster));
    co_return error;
  }
  TaskGroup discards;
  for (const auto& member : roster->members()) {
    discards.spawn(member->discard(geometry_.member_bytes_of(slices)));
  }
  co_await discards.join();
  co_return co_await ledger_.commit_failures();
}

// For members that keep their bytes.
void Allocator::free_in_sync(Range units) {
  for (const Range filled : space_.filled_units(units).ranges()) {
    space_.set(filled, Space::unsynced);
  }
  for (const SpaceMap::Run& run : space_.runs(units)) {
    if (run.state == Space::used) space_.set(run.slices, Space::synced);
  }
}

// The lock is taken so that a claim with an older roster has ended, and a later one sees the
// members that this pass is for.
Task<uint64_t> Allocator::skip_unused(Range slices) {
  slices.end = space_.find(Space::used, slices);
  if (slices.size() == 0) co_return slices.end;
  const Range units = space_.units_around(slices);
  const RangeLock::Hold hold = co_await locks_.acquire(units, Mode::exclusive);
  slices.end = space_.find(Space::used, slices);
  if (const auto filled = space_.filled_units(units).first_within(units)) {
    slices.end = std::clamp(filled->begin, slices.begin, slices.end);
  }
  const Range rows = geometry_.rows_of(slices);
  if (doubts_.intersects(rows)) doubts_.erase(rows);
  co_return slices.end;
}

Task<Allocator::Step> Allocator::initialize(Range slices, bool for_newcomers, uint64_t most_bytes) {
  Range units = space_.units_around(slices);
  if (!for_newcomers) {
    units.begin = space_.find(Space::unsynced, units);
  } else if (space_.is_used(units.begin)) {
    units.begin = space_.first_run(units).slices.end;
  }
  if (units.size() == 0) co_return Step{.end = units.end};

  const bool is_cheap = members_.roster()->zeroes_cheaply();
  most_bytes = is_cheap ? kMaxZeroingBytes : std::min(most_bytes, kInitializationStepBytes);
  const uint64_t most_slices = divide_up(most_bytes, geometry_.slice_width_bytes());
  units = space_.units_around({units.begin, std::min(units.begin + most_slices, units.end)});
  const RangeLock::Hold hold = co_await locks_.acquire(units, Mode::exclusive);

  SpaceMap::Run run = space_.first_run(units);
  if (const auto filled = space_.filled_units(run.slices).first_within(run.slices)) {
    run.slices.end = filled->begin;
    if (run.slices.size() == 0) {
      const Errno error = co_await claim_locked({&*filled, 1});
      co_return Step{error, filled->end};
    }
  }
  if (run.state == Space::used || (run.state != Space::unsynced && !for_newcomers)) {
    co_return Step{.end = run.slices.end};
  }
  const Errno error = co_await clear(run);
  co_return Step{error, run.slices.end,
                 is_cheap ? 0 : geometry_.member_bytes_of(run.slices).size()};
}

Task<Errno> Allocator::clear(SpaceMap::Run run) {
  std::optional<DirtyMap::RegionPin> pin;
  Errno error = 0;
  if (run.state != Space::zeroed) {
    error = co_await mark_durably(pin.emplace(regions_, run.slices), false, ledger_);
    if (error == 0) error = co_await heat(run.slices);
    if (error != 0) co_return error;
  }

  const std::shared_ptr<const Roster> roster = members_.roster();
  TaskGroup clears;
  for (const auto& member : roster->members()) {
    if (!lacks_zeros(*member, run.state)) continue;
    clears.spawn(member->clear(geometry_.member_bytes_of(run.slices)));
  }
  co_await clears.join();
  // Newcomers are flushed before their progress is recorded, and are not relied on until then.
  if (run.state == Space::zeroed) {
    journal_.note_unlogged_write();
  } else {
    error = co_await flush_zeros();
  }
  if (error == 0) space_.set(run.slices, state_after_clearing(*roster));
  co_return error;
}

Task<Errno> Allocator::save_map(bool lazy) {
  for (const Range slices : space_.list_idle_hot_blocks(lazy)) {
    const RangeLock::Hold hold = locks_.try_acquire(slices);
    if (hold) space_.cool(slices);
  }
  return store_.save();
}

}  // namespace gfraid
