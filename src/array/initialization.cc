// The part of BackgroundWork that makes the unused space fit for md, which knows no map.

#include <algorithm>

#include "array/background_work.h"

namespace gfraid {
namespace {

// Little is lost with this progress, so it is saved seldom, and disturbs the clients less.
constexpr int kTicksBetweenInitializationSaves = 30;

}  // namespace

// The map shows what is unsynced, so only the newcomers need their progress recorded.
Task<> BackgroundWork::initialize(Pass& pass) {
  const Executor& executor = Executor::current();
  const uint64_t slices = geometry().slices();
  Instant last_save = executor.now();
  Instant last_measure = last_save;
  // Lets a burst of discards share one pass, and clients show themselves.
  co_await sleep_for(timing_.tick / 16);

  Range alike;  // Regions that the newcomers lack, or that they do not.
  while (pass.next_slice < slices && !must_end(pass)) {
    const bool for_newcomers = newcomers_lack(pass, pass.next_slice);
    if (pass.next_slice >= alike.end) alike = {pass.next_slice, pass.next_slice};
    while (alike.end < slices && newcomers_lack(pass, alike.end) == for_newcomers) {
      alike.end = std::min(round_up(alike.end + 1, regions_.slices_per_region()), slices);
    }
    alike.begin = pass.next_slice;

    const Instant began = executor.now();
    const Allocator::Step step =
        co_await allocator_.initialize(alike, for_newcomers, throttle_.bytes_per_step());
    if (step.error != 0) co_return;
    // A unit may reach into a region that the newcomers lack, and then needs another step.
    const uint64_t end = for_newcomers ? step.end : std::min(step.end, alike.end);
    pass.moved_bytes += (end - pass.next_slice) * geometry().slice_width_bytes();
    pass.next_slice = end;

    const Duration took = executor.now() - began;
    while (pass.next_slice < slices && !must_end(pass)) {
      const Duration pause = throttle_.rest_after(step.bytes, took, for_newcomers);
      const Duration rest = began + took + pause - executor.now();
      if (rest <= Duration::zero()) break;
      co_await changed_.wait_for(std::min(rest, timing_.tick));
    }
    if (executor.now() - last_measure >= timing_.tick) measure_rate(pass, last_measure);
    if (executor.now() - last_save >= kTicksBetweenInitializationSaves * timing_.tick) {
      co_await save_initialization(pass);
      last_save = executor.now();
    }
  }
  co_await save_initialization(pass);
}

// Whether some newcomer may hold anything in unused space, from `slice` to the end of its region.
bool BackgroundWork::newcomers_lack(const Pass& pass, uint64_t slice) const {
  const uint64_t end = round_up(slice + 1, regions_.slices_per_region());
  return std::ranges::any_of(pass.targets, [&](const auto& member) {
    const MemberRecord* record = ledger_.label().find(member->uuid());
    return record != nullptr && record->synced_slices < end &&
           (record->uninitialized == Uninitialized::everything || regions_.is_missed(slice));
  });
}

// The checkpoint flushes, and makes any copy of a member from before that too old.
Task<> BackgroundWork::save_initialization(Pass& pass) {
  Errno error = co_await journal_.checkpoint();
  if (error == 0) error = co_await allocator_.save_map(true);
  if (error != 0) co_return;
  pass.saved_slice = pass.next_slice;
  edit::SaveInitialization progress{.slices = pass.saved_slice};
  for (const auto& member : pass.targets) {
    if (!member->has_failed()) progress.members.push_back(member->uuid());
  }
  const LabelEdit edit = std::move(progress);
  co_await ledger_.commit(edit);
}

}  // namespace gfraid
