#include "array/restriper.h"

#include <algorithm>
#include <cstring>
#include <list>
#include <map>

namespace gfraid {
namespace {

// Keeps a batch within one request to each member, and within one record of the log.
constexpr uint64_t kMostSlicesInABatch = 512;

// A step through unused space writes nothing, but it does look at each unit.
constexpr uint64_t kMostUnitsInAStep = 65536;

}  // namespace

Task<Restriper::Step> Restriper::step(uint64_t most_bytes) {
  Route route{metadata_.members.roster()->placement()};
  const Placement& placement = route.placement;
  const Geometry& geometry = placement.geometry();
  const uint64_t most_slices = divide_up(most_bytes, geometry.slice_width_bytes());
  const Range rest{placement.frontier(), placement.final_frontier()};
  route.is_logged = placement.gap().size() <
                    std::min({rest.size(), most_slices, slices_per_batch(geometry, true)});
  route.slices = {rest.begin, route.is_logged ? rest.end : std::min(rest.end, placement.gap().end)};
  // Each logged batch of a growth widens the gap, so the next may do without the log.
  const bool widens = route.is_logged && geometry.slots() > placement.old_geometry().slots();
  survey(route, widens ? std::min(most_slices, slices_per_batch(geometry, true)) : most_slices);

  const Range held = space_.units_around({rest.begin, placement.sources_of(route.slices).end});
  const RangeLock::Hold no_requests =
      co_await volume_.gate().close(placement.volume_bytes_of(held).ranges());
  const Permit no_changes = co_await volume_.hold(held);
  survey(route, route.slices.size());  // Clients may have used more space meanwhile.

  Step step{co_await prepare(route)};
  if (step.error == 0) step = co_await travel(route);
  co_await volume_.release();
  co_return step;
}

// The data takes up to half of a shard's cache, and the parity up to half of its scratch.
uint64_t Restriper::slices_per_shard(const Geometry& geometry) const {
  return std::max<uint64_t>(std::min(plan_.cache_buffers / 2 / geometry.data_members,
                                     plan_.scratch_buffers / 2 / geometry.parity_members),
                            1);
}

uint64_t Restriper::slices_per_batch(const Geometry& geometry, bool is_logged) const {
  const uint64_t slices = std::min(plan_.shards * slices_per_shard(geometry), kMostSlicesInABatch);
  if (!is_logged) return slices;
  return std::min(slices, journal_.most_update_bytes() / geometry.slice_width_bytes());
}

// Fills in `wanted`, and ends the route once that has `most_slices`. A used unit can be freed only
// as a whole, so any lesser part of one is written, if only with zeros.
void Restriper::survey(Route& route, uint64_t most_slices) const {
  route.wanted = {};
  uint64_t at = route.slices.begin;
  for (uint64_t units = 0; at < route.slices.end && most_slices > 0 && units < kMostUnitsInAStep;
       ++units) {
    Range part{at, std::min(round_up(at + 1, space_.slices_per_unit()), route.slices.end)};
    if (space_.has_any(Space::used, route.placement.sources_of(part)) ||
        (space_.is_used(at) && space_.units_around(part) != part)) {
      part.end = std::min(part.end, at + most_slices);
      most_slices -= part.size();
      route.wanted.insert(part);
    }
    at = part.end;
  }
  route.slices.end = at;
}

// Leaves nothing in either log that names these slices, or bytes in them, since a start would take
// it by the frontier that it finds (Rule 35). And makes the units that will get data durably used.
Task<Errno> Restriper::prepare(const Route& route) {
  Errno error = co_await intents_.sync();
  co_await ignoring_result(intents_.close());

  const Geometry& geometry = route.placement.geometry();
  metadata_.doubts.erase(geometry.rows_of(route.placement.gap()));
  for (const SpaceMap::Run run : space_.runs(route.slices)) {
    if (run.state != Space::used) metadata_.doubts.erase(geometry.rows_of(run.slices));
  }
  carry_gaps(route);
  for (const Range slices : route.wanted.ranges()) {
    if (error == 0 && !space_.is_all(Space::used, slices))
      error = co_await allocator_.claim(slices);
  }
  if (error == 0) error = co_await journal_.checkpoint();
  if (error == 0) error = co_await metadata_.map_store.save();
  if (error == 0 && route.is_logged) error = co_await metadata_.ledger.commit();
  co_return error;
}

Task<Restriper::Step> Restriper::travel(const Route& route) {
  const uint64_t most = slices_per_batch(route.placement.geometry(), route.is_logged);
  std::list<DirtyMap::RegionPin> pins;
  Step step;
  Range rest = route.slices;
  while (rest.size() > 0 && step.error == 0 && !step.obstacle) {
    const Range next = route.wanted.first_within(rest).value_or(Range{rest.end, rest.end});
    if (next.begin > rest.begin) {
      const Range units = space_.units_within({rest.begin, next.begin});
      if (space_.has_any(Space::used, units) && units.size() > 0) {
        step.error = co_await allocator_.free(units, Allocator::Leaving::anything);
      }
      rest.begin = next.begin;
      continue;
    }
    const Range slices{next.begin, std::min(next.end, next.begin + most)};
    step.error = co_await mark_durably(pins.emplace_back(metadata_.regions, slices), false,
                                       metadata_.ledger);
    if (step.error != 0) break;
    const Step batch = co_await move_batch(route, slices);
    step = {batch.error, step.bytes + batch.bytes, batch.obstacle};
    if (!step.obstacle) rest.begin = slices.end;
  }
  carry_gaps(route);
  if (step.error == 0 && rest != route.slices) step.error = co_await record(rest.begin);
  co_return step;
}

// All shards read before any writes, so that a spinning disk seeks only twice for a batch.
Task<Restriper::Step> Restriper::move_batch(const Route& route, Range slices) {
  const Geometry& geometry = route.placement.geometry();
  const uint64_t share = slices_per_shard(geometry);
  const auto shards = volume_.shards().first(divide_up(slices.size(), share));
  std::vector<Permit> permits;
  for (const auto& shard : shards) {
    Permit permit = co_await shard->reserve_cache(share * geometry.data_members);
    permits.push_back(std::move(permit));
  }
  std::vector<MovedSlice> batch(slices.size());
  for (MovedSlice& slice : batch) slice.resize(geometry.slots());

  const std::optional<uint64_t> obstacle = co_await gather(route.placement, slices.begin, batch);
  if (obstacle) co_return Step{.obstacle = obstacle};

  TaskGroup codings;
  for (std::span<MovedSlice> rest = batch; const auto& shard : shards) {
    const std::span<MovedSlice> part = rest.first(std::min(share, rest.size()));
    rest = rest.subspan(part.size());
    Permit permit =
        co_await shard->context().scratch.acquire(part.size() * geometry.parity_members);
    permits.push_back(std::move(permit));
    codings.spawn(on(shard->executor(), add_parities(shard->context(), geometry, part)));
  }
  co_await codings.join();

  const Errno error = co_await write(route, slices, batch);
  co_return Step{error, geometry.member_bytes_of(slices).size()};
}

// Fills the data positions of the new slices from `first` on. Returns an old slice that could not
// be moved, if there is one.
Task<std::optional<uint64_t>> Restriper::gather(const Placement& placement, uint64_t first,
                                                std::span<MovedSlice> batch) {
  struct Source {
    std::array<Buffer*, kMaxDataChunks> destinations{};
    bool is_taken = false;
  };
  const Geometry& geometry = placement.geometry();
  const std::vector<Sum> zeros(geometry.rows_per_slice(), sum_of_zeros());
  co_await metadata_.checksums.make_room();

  std::map<uint64_t, Source> sources;
  for (uint64_t i = 0; i < batch.size(); ++i) {
    for (int position = 0; position < geometry.data_members; ++position) {
      Buffer& buffer = batch[i][position];
      const uint64_t offset = geometry.volume_offset(first + i, position);
      const Geometry::Place old = placement.old_geometry().locate(offset);
      const bool exists = offset < placement.size_bytes();
      if (exists && space_.is_used(old.slice)) {
        sources[old.slice].destinations[old.position] = &buffer;
        continue;
      }
      buffer = volume_.shards().front()->context().pool.take();
      std::memset(buffer.data(), 0, buffer.size());
      if (SumTable* table = metadata_.checksums.table(); table && exists) table->put(offset, zeros);
    }
  }

  TaskGroup reads;
  for (auto& [slice, source] : sources) {
    Shard& shard = volume_.shard_of(slice);
    reads.spawn(on(shard.executor(), take_data(shard.context(), slice, source.destinations)),
                source.is_taken);
  }
  co_await reads.join();
  for (const auto& [slice, source] : sources) {
    if (!source.is_taken) co_return slice;
  }
  co_return std::nullopt;
}

// As for any update, the roster comes after the regions' marks.
Task<Errno> Restriper::write(const Route& route, Range slices, std::span<MovedSlice> batch) {
  const std::shared_ptr<const Roster> roster = metadata_.members.roster();
  const Geometry& geometry = roster->geometry();
  const uint32_t width = geometry.slice_width_bytes();
  std::vector<MemberWrite> writes;
  for (uint64_t slice = slices.begin; slice < slices.end; ++slice) {
    for (int position = 0; position < geometry.slots(); ++position) {
      for (Member* member : roster->in_slot(geometry.slot_of(slice, position))) {
        writes.push_back(
            {member, &batch[slice - slices.begin][position], slice * width, {0, width}});
      }
    }
  }
  if (!route.is_logged) {
    GFRAID_CHECK(slices.end <= route.placement.gap().end);  // Rule 33.
    co_await write_in_place(writes, Priority::write_back);
    co_return co_await metadata_.ledger.commit_failures();
  }

  for (const auto& member : roster->members()) {
    writes.push_back({.member = member.get(),
                      .range = geometry.member_bytes_of(slices),
                      .mark = LogExtent::Kind::moved});
  }
  const std::function<void()> take_effect = [&] { metadata_.ledger.advance_frontier(slices.end); };
  const LoggedUpdate update{.writes = writes, .take_effect = &take_effect};
  const Errno error = co_await journal_.apply(update);
  volume_.history().note_logged(slices, journal_.ticket());
  co_return error;
}

// Blocks that lack a sum go on lacking it in their new zone.
void Restriper::carry_gaps(const Route& route) const {
  if (metadata_.coverage.gaps().intersects(route.placement.sources_of(route.slices))) {
    metadata_.coverage.open_gap(route.slices);
  }
}

// The first commit makes a copy of a member from before the flush too old to pass for current.
Task<Errno> Restriper::record(uint64_t frontier) {
  const uint64_t written = metadata_.flusher.ticket();
  Errno error = co_await metadata_.checksums.save();
  if (error == 0) error = co_await metadata_.flusher.flush(written);
  if (error == 0) error = co_await metadata_.ledger.commit();
  if (error != 0) co_return error;
  metadata_.ledger.advance_frontier(frontier);
  co_return co_await metadata_.ledger.commit();
}

}  // namespace gfraid
