#include "array/reshaper.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace gfraid {
namespace {

// What a member is taken to read or write in a second, for a forecast.
constexpr uint64_t kSpinningBytesPerSecond = 120 * kMiB;
constexpr uint64_t kSolidBytesPerSecond = 400 * kMiB;

Geometry final_geometry(const edit::BeginReshape& edit) {
  Geometry geometry = edit.geometry;
  geometry.member_data_bytes = edit.reshape.final_data_bytes;
  return geometry;
}

}  // namespace

ReshapeForecast Reshaper::forecast(const std::vector<DiskInfo>& newcomers,
                                   std::optional<Layout> layout) const {
  const edit::BeginReshape edit = plan(newcomers, layout);
  const Geometry& old = label().geometry;
  ReshapeForecast forecast{final_geometry(edit)};

  // A member reads the old slices and writes the new ones, twice if they go through the log.
  uint64_t member_bytes = 0;
  if (edit.geometry != old) {
    const uint64_t read_bytes =
        space_.count_data_slices({0, old.slices()}) * old.slice_width_bytes();
    forecast.bytes_to_move = read_bytes * old.data_members;
    member_bytes =
        read_bytes + forecast.bytes_to_move / edit.geometry.data_members * (layout ? 2 : 1);
  }
  if (!layout && edit.reshape.final_sums.place == TablePlace::after_data) {
    member_bytes += 3 * label().sums.share_bytes(old.size_bytes());
  }
  const bool spins = metadata_.members.roster()->is_rotational() ||
                     std::ranges::any_of(newcomers, &DiskInfo::rotational);
  forecast.bytes_per_second = spins ? kSpinningBytesPerSecond : kSolidBytesPerSecond;
  forecast.seconds = divide_up(member_bytes + 1, forecast.bytes_per_second);
  return forecast;
}

edit::BeginReshape Reshaper::plan(const std::vector<DiskInfo>& newcomers,
                                  std::optional<Layout> layout) const {
  require_sound();
  membership_.require_room_for(newcomers.size());
  std::vector<DiskRoom> disks;
  for (const auto& member : metadata_.members.all()) {
    disks.push_back({member->path(), member->measure(), member->data_offset()});
  }
  for (const DiskInfo& disk : newcomers) {
    membership_.require_fit(disk);
    disks.push_back({disk.path, disk.size_bytes, membership_.new_member_data_offset()});
  }

  Label mapped = label();
  if (mapped.map.bytes == 0) mapped.map = space_.layout();  // It has only been read so far.
  const edit::BeginReshape edit = plan_reshape(mapped, {newcomers.size(), layout}, disks);
  require_memory(edit.geometry);
  if (const SumTable* table = metadata_.checksums.table(); table != nullptr && !layout) {
    table->shares().require_room_for(final_geometry(edit).size_bytes());
  }
  return edit;
}

void Reshaper::require_sound() const {
  ledger_.require_no_reshape();
  const std::string& name = ledger_.name();
  const std::shared_ptr<const Roster> roster = metadata_.members.roster();
  const auto is_sound = [](const auto& member) { return member->health().can_be_relied_on(); };
  if (!roster->is_whole() || !std::ranges::all_of(roster->members(), is_sound) ||
      metadata_.regions.regions_to_resync() > 0) {
    throw Error("{0} must be healthy first, with no rebuild or resync left; see: gfraid status {0}",
                name);
  }
  if (label().scrub.state != ScrubState::idle) {
    throw Error("{0} is being scrubbed; first run: gfraid wait {0}, or: gfraid cancel {0}", name);
  }
  if (metadata_.doubts.any()) {
    throw Error("{0} has damaged rows, which must be settled first; see: gfraid status {0}", name);
  }
}

void Reshaper::require_memory(const Geometry& geometry) const {
  if (plan_.suits(geometry)) return;
  const uint64_t bytes = MemoryPlan::make(geometry, 0, plan_.shards).total_buffers() *
                         uint64_t{geometry.slice_width_bytes()};
  throw Error(
      "the cache of {0} is too small for stripes of {1}. Set cache_size = \"{2}M\" in its config, "
      "run: gfraid reload {0}, and try again",
      ledger_.name(), format_size(geometry.stripe_bytes()), divide_up(bytes + bytes / 4, kMiB));
}

Task<std::vector<Uuid>> Reshaper::begin(std::vector<DeviceMetadata> devices,
                                        std::optional<Layout> layout) {
  const Permit turn = co_await membership_.begin_command();
  std::vector<DiskInfo> infos;
  infos.reserve(devices.size());
  for (const DeviceMetadata& device : devices) infos.push_back(device.disk->info());
  edit::BeginReshape edit = plan(infos, layout);
  const Geometry geometry = final_geometry(edit);
  if (SumTable* table = metadata_.checksums.table(); table != nullptr && !layout) {
    co_await table->make_room_for_volume(geometry.size_bytes());
  }
  for (const DeviceMetadata& device : devices) {
    const Uuid spare = co_await membership_.add_spare(device);
    edit.newcomers.push_back(spare);
  }

  co_await volume_.gate().arm();
  const Permit no_intents = co_await intents_.close();  // Rule 22.
  co_await journal_.checkpoint();                       // Rule 11.
  co_await ledger_.begin_reshape(edit);
  co_await metadata_.map_store.save_all();  // Rule 26.
  log::info("{}: becoming {}+{} of {}, with {} rotating", ledger_.name(), geometry.data_members,
            geometry.parity_members, format_size(geometry.size_bytes()),
            geometry.rotating_parities);
  co_return edit.newcomers;
}

Task<Errno> Reshaper::switch_table(edit::MoveTable move) {
  const RangeLock::Hold no_requests = co_await volume_.gate().close_all();
  const Permit no_changes = co_await volume_.hold(ArrayVolume::kEverySlice);
  const Errno error = co_await metadata_.checksums.move(move);
  co_await volume_.release();
  co_return error;
}

// Once it has begun, every step is taken even after a halt, so that all in memory is of one size.
Task<Errno> Reshaper::finish() {
  co_await claim_coarse_units(plan_finish(label()).map.unit_bytes);  // Most, beside the clients.

  const Permit no_joins = co_await membership_.hold();
  const RangeLock::Hold no_requests = co_await volume_.gate().close_all();
  const Permit no_changes = co_await volume_.hold(ArrayVolume::kEverySlice);
  const Permit no_intents = co_await intents_.close();
  if (metadata_.members.has_halted()) {
    co_await volume_.release();
    co_return EIO;
  }
  edit::FinishReshape edit = plan_finish(label());
  const Geometry geometry = label().final_geometry();
  const bool changes_size = geometry != label().geometry;

  co_await claim_coarse_units(edit.map.unit_bytes);
  co_await journal_.checkpoint();
  co_await forget_vacated_space();
  metadata_.members.set_data_bytes(geometry.member_data_bytes);
  co_await zero_rest_of_last_unit(edit.map.unit_bytes);
  co_await metadata_.checksums.save();
  if (changes_size) {
    edit.map.id = metadata_.host.random() | 1;
    co_await metadata_.map_store.write_successor(geometry, edit.map, kLogOffset + edit.log_bytes);
  }
  const Errno error = co_await journal_.rearrange(edit);
  if (error == 0) volume_.take_new_shape();
  co_await volume_.release();
  if (error != 0) co_return error;

  volume_.gate().disarm();
  metadata_.host.announce(
      {Event::Kind::grow_done,
       fmt::format("{}: it is now {}+{}, with {} rotating, and holds {}", ledger_.name(),
                   geometry.data_members, geometry.parity_members, geometry.rotating_parities,
                   format_size(geometry.size_bytes()))});
  co_return 0;
}

// A new unit is used if any part of it is, so the other parts must hold their zeros by then.
Task<Errno> Reshaper::claim_coarse_units(uint64_t unit_bytes) {
  const uint64_t step = unit_bytes / label().geometry.slice_width_bytes();
  Range rest = occupied_slices(label());
  Errno error = 0;
  while (step > space_.slices_per_unit() && error == 0) {
    rest.begin = space_.find(Space::used, rest);
    if (rest.size() == 0) break;
    const Range unit{round_down(rest.begin, step),
                     std::min(round_up(rest.begin + 1, step), rest.end)};
    if (!space_.is_all(Space::used, unit)) error = co_await allocator_.claim(unit);
    rest.begin = unit.end;
  }
  co_return error;
}

// The frontier has passed unused units without a write. Their parity is that of the old geometry,
// and a new member holds anything there.
Task<Errno> Reshaper::forget_vacated_space() {
  const Placement placement = label().placement();
  if (!placement.has_two_geometries()) co_return 0;
  const bool has_newcomers = placement.geometry().slots() > placement.old_geometry().slots();
  const Range occupied = occupied_slices(label());
  for (const SpaceMap::Run run : space_.runs(occupied)) {
    if (run.state == Space::synced || (run.state == Space::zeroed && has_newcomers)) {
      space_.set(run.slices, Space::unsynced);
    }
  }
  const Range vacated{occupied.end, placement.geometry().slices()};
  if (vacated.size() > 0) space_.set(vacated, Space::unsynced);
  metadata_.doubts.erase(placement.geometry().rows_of(placement.gap()));
  co_return co_await metadata_.map_store.save();
}

// The volume is about to take in the rest of the unit that it ends in. The edit notes that space as
// written, and as lacking sums.
Task<Errno> Reshaper::zero_rest_of_last_unit(uint64_t unit_bytes) {
  const Range tail = new_slices_of_last_unit(label(), unit_bytes);
  if (tail.size() == 0 || !space_.is_used(tail.begin - 1)) co_return 0;
  const std::shared_ptr<const Roster> roster = metadata_.members.roster();
  TaskGroup writes;
  for (const auto& member : roster->members()) {
    writes.spawn(member->zero(label().geometry.member_bytes_of(tail)));
  }
  co_await writes.join();
  const Errno error = co_await metadata_.flusher.flush();
  if (error != 0) co_return error;
  co_return co_await ledger_.commit();  // So that an older copy of a member shows.
}

}  // namespace gfraid
