#include "array/array_volume.h"

#include <algorithm>

namespace gfraid {
namespace {

// Larger requests are few enough to share the common payload space.
constexpr size_t kMostOwnBuffers = 4;

// Throws Error if the admin has asked for an intent log that does not fit.
FlushMode choose_flush_mode(const ArrayOptions& options, const Label& label) {
  const bool has_room = IntentLog::share_of(label.log_bytes) > 0;
  if (options.flush == FlushMode::log && !has_room) {
    throw Error(
        "{} has too little room before its data for flush = \"log\"; take that line out of its "
        "config",
        label.name);
  }
  const bool is_free_of_md = label.geometry.md_slots() == 0 && has_room;
  return options.flush.value_or(is_free_of_md ? FlushMode::log : FlushMode::in_place);
}

}  // namespace

ArrayVolume::ArrayVolume(const Platform& platform, const ArrayOptions& options, Metadata& metadata,
                         Journal& journal, Allocator& allocator, IntentLog& intents,
                         Handover& handover, CorruptionLog& corruption_log)
    : members_(metadata.members),
      regions_(metadata.regions),
      lost_(metadata.lost),
      doubts_(metadata.doubts),
      space_(metadata.space),
      checksums_(metadata.checksums),
      ledger_(metadata.ledger),
      flusher_(metadata.flusher),
      journal_(journal),
      allocator_(allocator),
      intents_(intents),
      pool_(*platform.pool),
      slices_per_run_(platform.plan.stripes_per_run * ledger_.label().geometry.slices_per_stripe()),
      flush_mode_(choose_flush_mode(options, ledger_.label())),
      infos_{{.max_payload_bytes = platform.plan.max_payload_bytes,
              .read_only = options.read_only,
              .rotational = members_.roster()->is_rotational()}},
      gate_(ledger_.label().reshape.has_value()),
      history_(ledger_.label().geometry.slices()),
      payload_space_(platform.plan.payload_buffers),
      read_reserve_(platform.plan.read_buffers) {
  take_new_shape();
  for (Executor* executor : platform.shards) {
    std::unique_ptr<ShardContext> context(
        new ShardContext{.host = metadata.host,
                         .members = metadata.members,
                         .regions = regions_,
                         .lost = lost_,
                         .doubts = doubts_,
                         .space = space_,
                         .coverage = metadata.coverage,
                         .checksums = checksums_,
                         .ledger = ledger_,
                         .flusher = flusher_,
                         .journal = journal,
                         .allocator = allocator,
                         .handover = handover,
                         .history = history_,
                         .corruption_log = corruption_log,
                         .pool = pool_,
                         .drops_stuck_writes = drops_stuck_writes_,
                         .timing = options.timing,
                         .verify = options.verify,
                         .log_everything = options.consistency == Consistency::strict,
                         .flushes_in_place = flush_mode_ == FlushMode::in_place,
                         .trusts_parity = options.trusts_parity,
                         .overrules_sums = options.overrules_sums,
                         .coder = Coder(*platform.codec),
                         .scratch = Semaphore(platform.plan.scratch_buffers),
                         .read_reserve = Semaphore(platform.plan.reserve_buffers)});
    shards_.push_back(std::make_unique<Shard>(*executor, std::move(context), intents,
                                              handover.shelf(shards_.size()),
                                              ledger_.label().geometry, platform.plan));
    own_spaces_.emplace_back(platform.plan.own_buffers);
  }
}

void ArrayVolume::take_new_shape() {
  const Geometry& geometry = ledger_.label().geometry;
  VolumeInfo info = infos_.back();
  info.size_bytes = ledger_.label().size_bytes();
  info.sector_bytes = geometry.sector_bytes;
  info.chunk_bytes = geometry.chunk_bytes;
  info.stripe_bytes = geometry.stripe_bytes();
  info.unit_bytes = space_.layout().unit_bytes * geometry.data_members;
  info_ = &infos_.emplace_back(info);
}

RecycledVector<RecycledVector<PlacedPiece>> ArrayVolume::split_by_shard(Payload& payload) const {
  RecycledVector<RecycledVector<PlacedPiece>> parts(shards_.size());
  const std::shared_ptr<const Roster> roster = members_.roster();
  for (Payload::Piece& piece : payload.pieces()) {
    const PlacedPiece placed = PlacedPiece::of(piece, roster->placement());
    RecycledVector<PlacedPiece>& part = parts[shard_index(placed.place.slice)];
    part.reserve(payload.pieces().size());
    part.push_back(placed);
  }
  return parts;
}

std::optional<size_t> ArrayVolume::own_shard_index() const {
  const Executor& executor = Executor::current();
  for (size_t i = 0; i < shards_.size(); ++i) {
    if (&shards_[i]->executor() == &executor) return i;
  }
  return std::nullopt;
}

std::optional<Permit> ArrayVolume::try_own_space(size_t buffers) {
  const std::optional<size_t> own = own_shard_index();
  if (!own || buffers > kMostOwnBuffers) return std::nullopt;
  return own_spaces_[*own].try_acquire(buffers);
}

Task<Payload> ArrayVolume::allocate(uint64_t offset, uint32_t length) {
  requests_.add(1);
  const size_t buffers = Payload::buffers_needed(pool_, offset, length);
  std::optional<Permit> permit = try_own_space(buffers);
  if (!permit) permit = co_await payload_space_.acquire(buffers);
  co_return Payload(pool_, std::move(*permit), offset, length);
}

Task<Payload> ArrayVolume::allocate_to_read(uint64_t offset, uint32_t length) {
  requests_.add(1);
  const size_t buffers = Payload::buffers_needed(pool_, offset, length);
  std::optional<Permit> permit = try_own_space(buffers);
  if (!permit) permit = co_await acquire_either(payload_space_, read_reserve_, buffers);
  co_return Payload(pool_, std::move(*permit), offset, length);
}

void ArrayVolume::check_bounds(const Payload& payload) const {
  GFRAID_CHECK(payload.length() > 0 && payload.offset() + payload.length() <= info().size_bytes);
  GFRAID_CHECK((payload.offset() | payload.length()) % kSectorBytes == 0);
}

Task<Errno> ArrayVolume::read(Payload& payload) {
  check_bounds(payload);
  const Gate::Ticket ticket = co_await gate_.enter(payload.range());
  Task<Errno> reading = replayed_.empty() ? read_from_shards(payload) : read_with_replayed(payload);
  co_return co_await reading;
}

// What the members cannot give does no harm if replayed writes cover all of the request.
Task<Errno> ArrayVolume::read_with_replayed(Payload& payload) {
  const Errno error = co_await read_from_shards(payload);
  uint64_t covered_bytes = 0;
  for (const Payload::Piece& piece : payload.pieces()) {
    const auto end = replayed_.lower_bound(piece.volume_offset + piece.length);
    for (auto sector = replayed_.lower_bound(piece.volume_offset); sector != end; ++sector) {
      std::ranges::copy(sector->second, &piece.bytes()[sector->first - piece.volume_offset]);
      covered_bytes += kSectorBytes;
    }
  }
  co_return covered_bytes == payload.length() ? 0 : error;
}

Task<Errno> ArrayVolume::read_from_shards(Payload& payload) {
  if (payload.pieces().size() > 1) return read_on_shards(payload);
  const auto placed = PlacedPiece::of(payload.pieces().front(), members_.roster()->placement());
  return shard_of(placed.place.slice).read_from_any_executor(placed);
}

Task<Errno> ArrayVolume::read_on_shards(Payload& payload) {
  RecycledVector<RecycledVector<PlacedPiece>> parts = split_by_shard(payload);
  RecycledVector<Errno> errors(parts.size());
  TaskGroup group;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].empty()) continue;
    group.spawn(on(shards_[i]->executor(), shards_[i]->read(parts[i])), errors[i]);
  }
  co_await group.join();
  co_return std::ranges::max(errors);
}

Task<Errno> ArrayVolume::write(Payload payload, bool fua) {
  GFRAID_CHECK(!info().read_only);
  check_bounds(payload);
  const Gate::Ticket ticket = co_await gate_.enter(payload.range());
  if (members_.has_halted()) co_return EIO;
  bytes_written_.add(payload.length());
  RecycledVector<RecycledVector<PlacedPiece>> parts = split_by_shard(payload);
  TaskGroup group;
  for (size_t i = 0; i < parts.size(); ++i) {
    bool is_done = parts[i].empty();
    if (fua && parts[i].size() == payload.pieces().size()) {
      is_done = co_await write_through_here(parts[i]);
    }
    if (!is_done) group.spawn(on(shards_[i]->executor(), shards_[i]->write(parts[i], fua)));
  }
  co_await group.join();
  payload = {};
  if (fua) co_return co_await make_durable();
  co_return members_.has_halted() ? EIO : 0;
}

// To wake another thread, and be woken by it, takes longer than a small write to fast members.
Task<bool> ArrayVolume::write_through_here(std::span<const PlacedPiece> pieces) {
  const uint64_t slice = pieces.front().place.slice;
  const auto is_there = [slice](const PlacedPiece& placed) { return placed.place.slice == slice; };
  const std::optional<size_t> own = own_shard_index();
  if (flush_mode_ != FlushMode::in_place || !own || *own == shard_index(slice) ||
      std::ssize(pieces) == pieces.front().data_members || !std::ranges::all_of(pieces, is_there)) {
    co_return false;
  }
  co_return co_await shards_[shard_index(slice)]->write_through_from(*shards_[*own], pieces);
}

// For the writes that the shards have made safe.
Task<Errno> ArrayVolume::make_durable() {
  return space_.filled_ranges() > 0 ? claim_and_sync() : sync();
}

Task<Errno> ArrayVolume::claim_and_sync() {
  const Errno error = co_await allocator_.claim_filled();
  if (error != 0) co_return error;
  co_return co_await sync();
}

Task<Errno> ArrayVolume::sync() {
  return flush_mode_ == FlushMode::log ? intents_.sync() : journal_.flush();
}

Task<Errno> ArrayVolume::flush() {
  if (info().read_only) co_return 0;
  const Gate::Ticket ticket = co_await gate_.enter(Gate::kNoBytes);
  TaskGroup group;
  for (const auto& shard : shards_) {
    if (shard->has_pending_writes()) group.spawn(on(shard->executor(), shard->make_safe()));
  }
  co_await group.join();
  co_return co_await make_durable();
}

Task<Errno> ArrayVolume::flush_in_place() {
  if (info().read_only) co_return 0;
  co_await on_every_shard(&Shard::write_back, kEverySlice);
  const Errno error = co_await allocator_.claim_filled();
  if (error != 0) co_return error;
  co_return co_await journal_.flush();
}

Task<Errno> ArrayVolume::replay(uint64_t offset, std::span<const std::byte> bytes) {
  if (info().read_only) {
    for (size_t at = 0; at < bytes.size(); at += kSectorBytes) {
      std::ranges::copy(bytes.subspan(at, kSectorBytes), replayed_[offset + at].begin());
    }
    co_return 0;
  }
  Payload payload = co_await allocate(offset, static_cast<uint32_t>(bytes.size()));
  payload.copy_from(bytes);
  co_return co_await write(std::move(payload), false);
}

Task<> ArrayVolume::write_back_intents() { return on_every_shard(&Shard::write_back_intents); }

// If the array has halted meanwhile, the caller's next commit fails.
Task<Permit> ArrayVolume::hold(Range slices) {
  Permit turn = co_await deallocating_.acquire();
  co_await on_every_shard(&Shard::hold, slices);
  co_await allocator_.claim_filled();
  co_return turn;
}

Task<RepairResult> ArrayVolume::repair(uint64_t slice, RepairMode mode, ReadRetries& retries) {
  Shard& shard = shard_of(slice);
  return on(shard.executor(), shard.repair(slice, mode, retries));
}

Task<> ArrayVolume::write_back_idle(bool with_intents) {
  return on_every_shard(&Shard::write_back_idle, with_intents);
}

Task<> ArrayVolume::drain() { return on_every_shard(&Shard::drain); }

}  // namespace gfraid
