#include "array/write_backs.h"

#include <algorithm>

#include "base/log.h"
#include "stripe/window.h"

namespace gfraid {
namespace {

// Each write-back has some KiB of state, which must not grow with the cache.
constexpr size_t kMostInAll = 4096;
// Write-backs that run together also end together, and a client that finds the cache full waits for
// that. This many keep a spinning disk's queue full, for a fraction of a second.
constexpr size_t kMostForEachSpinningDisk = 16;
// More slices than this end sooner in a few large commits than in many urgent ones.
constexpr size_t kMostUrgentSlices = 128;

size_t count_places(const Roster& roster, size_t shards) {
  const size_t in_all =
      roster.is_rotational() ? kMostForEachSpinningDisk * roster.geometry().slots() : kMostInAll;
  return divide_up(in_all, shards);
}

}  // namespace

WriteBacks::WriteBacks(ShardContext& context, IntentLog& intents, StripeCache& cache,
                       SliceLocks& locks, DecodedSlices& decoded, Pacer& pacer, size_t shards)
    : context_(context),
      intents_(intents),
      cache_(cache),
      locks_(locks),
      decoded_(decoded),
      pacer_(pacer),
      places_(count_places(*context.members.roster(), shards)) {}

const WriteBack* WriteBacks::find(uint64_t slice) const {
  const auto found = running_.find(slice);
  return found != running_.end() ? &found->second : nullptr;
}

void WriteBacks::start_whole(Range slices) {
  if (whole_.empty() && slices.size() > 0) background_.spawn(start_windows_soon());
  for (uint64_t slice = slices.begin; slice < slices.end; ++slice) whole_.push_back(slice);
}

Task<> WriteBacks::start_windows_soon() {
  co_await yield();
  start_windows(Priority::write_back);
}

// A slice that is busy goes by itself, so that no window waits for one lock while it holds another.
void WriteBacks::start_windows(Priority priority) {
  if (whole_.empty()) return;
  RecycledVector<uint64_t> slices = std::exchange(whole_, {});
  std::ranges::sort(slices);
  const std::shared_ptr<const Roster> roster = context_.members.roster();
  const size_t most = most_slices_in_a_window(context_, roster->geometry());
  RecycledVector<Taken> window;
  // Used and unused space go different ways, and so do the two sides of a reshape's frontier.
  const auto is_next = [&](uint64_t last, uint64_t slice) {
    return last + 1 == slice && slice != roster->placement().frontier() &&
           context_.space.is_used(last) == context_.space.is_used(slice);
  };
  const auto start = [&] {
    if (!window.empty()) background_.spawn(write_window(std::exchange(window, {}), priority));
  };
  for (const uint64_t slice : slices) {
    if (!cache_.is_whole(slice)) continue;  // It has been written back meanwhile.
    std::optional<SliceLocks::Lock> lock = locks_.try_acquire(slice);
    if (!lock || !can_write_window(context_, roster->geometry_of(slice), slice)) {
      background_.spawn(write_slice(slice, priority));
      continue;
    }
    if (window.size() == most || (!window.empty() && !is_next(window.back().slice(), slice)))
      start();
    window.push_back({std::move(*lock), *cache_.take(slice)});
  }
  start();
}

Task<> WriteBacks::write_window(RecycledVector<Taken> slices, Priority priority) {
  RecycledVector<SliceUpdate*> updates;
  updates.reserve(slices.size());
  for (Taken& taken : slices) begin(*updates.emplace_back(&taken.contents.update));
  const Errno error = co_await update_window(context_, updates, priority);
  for (const SliceUpdate* update : updates) end(*update, error);
  slices.clear();
}

// In the order of their places, which keeps a spinning disk's seeks short.
void WriteBacks::start_in_turn(std::vector<uint64_t> slices) {
  std::ranges::sort(slices);
  for (const uint64_t slice : slices) background_.spawn(write_slice_in_turn(slice));
}

Task<> WriteBacks::write_slice_in_turn(uint64_t slice) {
  co_await pacer_.turn();
  co_await write_slice(slice, Priority::write_back);
}

Task<> WriteBacks::finish(const RecycledSet<uint64_t>& slices, Priority priority) {
  start_windows(priority);
  if (slices.size() > kMostUrgentSlices) priority = Priority::write_back;
  TaskGroup group;
  for (const uint64_t slice : slices) {
    group.spawn(cache_.find(slice) != nullptr ? write_slice(slice, priority) : wait_for(slice));
  }
  co_await group.join();
}

Task<> WriteBacks::wait_for(uint64_t slice) {
  const SliceLocks::Lock lock = co_await locks_.acquire(slice);
}

// Urgent slices need no place, so that they pass the backlog. Nor does one that is being retried.
Task<> WriteBacks::write_slice(uint64_t slice, Priority priority) {
  Permit place;
  if (priority != Priority::urgent) place = co_await places_.acquire();
  const SliceLocks::Lock lock = co_await locks_.acquire(slice);
  std::optional<StripeCache::Contents> contents = cache_.take(slice);
  if (!contents) co_return;
  SliceUpdate& update = contents->update;
  update.priority = priority;
  begin(update);
  ReadRetries retries(context_.timing);
  Errno error = co_await update_slice(context_, update, retries);
  place = {};
  if (error == EAGAIN) error = co_await retry(update, retries);
  if (error == EAGAIN || error == ENOSPC) error = give_up(slice, error);
  end(update, error);
}

// Returns EAGAIN if the time has run out.
Task<Errno> WriteBacks::retry(SliceUpdate& update, ReadRetries& retries) {
  const Timing& timing = context_.timing;
  const Executor& executor = Executor::current();
  // Outlast loss_wait(), so that bad sectors end in a lost range and not in a halt.
  const Instant last_chance =
      executor.now() + std::max(timing.stall_timeout, 2 * timing.loss_wait());
  Errno error = EAGAIN;
  while (error == EAGAIN) {
    co_await sleep_for(retries.next_pause());
    if (executor.now() > last_chance) break;
    error = co_await update_slice(context_, update, retries);
  }
  co_return error;
}

Errno WriteBacks::give_up(uint64_t slice, Errno cause) {
  const std::string& name = context_.ledger.name();
  if (context_.drops_stuck_writes) {
    log::error(
        "{}: dropping a flushed write to the stripe at offset {}, which cannot be done", name,
        context_.members.roster()->geometry_of(slice).bytes_around({slice, slice + 1}).begin);
    return 0;
  }
  context_.members.halt(
      cause == ENOSPC
          ? fmt::format("{} has stopped writing: it has more unreadable ranges than its label can "
                        "list. Copy off what is left with: gfraid dump",
                        name)
          : fmt::format("{0} has failed: a write has waited too long for members that cannot be "
                        "read. It has stopped writing, so nothing is destroyed. See which they are "
                        "with: gfraid status {0}",
                        name));
  return EIO;
}

void WriteBacks::begin(SliceUpdate& update) {
  decoded_.forget({update.slice, update.slice + 1});
  const bool is_only_one = running_.try_emplace(update.slice, &update, ++count_).second;
  GFRAID_CHECK(is_only_one);
}

void WriteBacks::end(const SliceUpdate& update, Errno error) {
  GFRAID_CHECK(error == 0 || context_.members.has_halted());
  if (context_.members.has_halted()) context_.handover.spoil();
  running_.erase(update.slice);
  if (error == 0 && update.last_intent != 0) {
    // A position that has a change is not dead.
    const auto changed = std::ranges::find_if(
        update.changes, [](const Change& change) { return change.sectors.bytes() > 0; });
    const auto position = static_cast<int>(changed - update.changes.begin());
    const uint64_t offset =
        context_.members.roster()->geometry_of(update.slice).volume_offset(update.slice, position);
    intents_.add_done(offset, update.last_intent);
  }
}

}  // namespace gfraid
