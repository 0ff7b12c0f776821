#include "array/array_volume.h"

#include <algorithm>
#include <cstring>

#include "stripe/loss.h"

namespace gfraid {
namespace {

// Bytes of each member in one step. Writes to that range, and checkpoints, wait for the step.
constexpr uint64_t kDeallocationStepBytes = 8 * kGiB;
constexpr uint64_t kZeroPayloadBytes = kMiB;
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
                         Journal& journal, IntentLog& intents, CorruptionLog& corruption_log)
    : members_(metadata.members),
      regions_(metadata.regions),
      lost_(metadata.lost),
      doubts_(metadata.doubts),
      ledger_(metadata.ledger),
      flusher_(metadata.flusher),
      journal_(journal),
      intents_(intents),
      pool_(*platform.pool),
      geometry_(ledger_.label().geometry),
      slices_per_run_(platform.plan.stripes_per_run * geometry_.slices_per_stripe()),
      flush_mode_(choose_flush_mode(options, ledger_.label())),
      info_{.size_bytes = geometry_.size_bytes(),
            .sector_bytes = geometry_.sector_bytes,
            .chunk_bytes = geometry_.chunk_bytes,
            .stripe_bytes = geometry_.stripe_bytes(),
            .unit_bytes = geometry_.stripe_bytes(),
            .max_payload_bytes = platform.plan.max_payload_bytes,
            .read_only = options.read_only},
      history_(geometry_.slices()),
      payload_space_(platform.plan.payload_buffers),
      read_reserve_(platform.plan.read_buffers) {
  info_.rotational = members_.roster()->is_rotational();
  for (Executor* executor : platform.shards) {
    std::unique_ptr<ShardContext> context(
        new ShardContext{.host = metadata.host,
                         .members = metadata.members,
                         .regions = regions_,
                         .lost = lost_,
                         .doubts = doubts_,
                         .ledger = ledger_,
                         .flusher = flusher_,
                         .journal = journal,
                         .history = history_,
                         .corruption_log = corruption_log,
                         .pool = pool_,
                         .drops_stuck_writes = drops_stuck_writes_,
                         .timing = options.timing,
                         .verify = options.verify,
                         .log_everything = options.consistency == Consistency::strict,
                         .flushes_in_place = flush_mode_ == FlushMode::in_place,
                         .trusts_parity = options.trusts_parity,
                         .coder = Coder(*platform.codec, geometry_.data_members),
                         .scratch = Semaphore(platform.plan.scratch_buffers),
                         .read_reserve = Semaphore(platform.plan.reserve_buffers)});
    shards_.push_back(
        std::make_unique<Shard>(*executor, std::move(context), intents, geometry_, platform.plan));
    own_spaces_.emplace_back(platform.plan.own_buffers);
  }
}

RecycledVector<RecycledVector<PlacedPiece>> ArrayVolume::split_by_shard(Payload& payload) const {
  RecycledVector<RecycledVector<PlacedPiece>> parts(shards_.size());
  for (Payload::Piece& piece : payload.pieces()) {
    const Geometry::Place place = geometry_.locate(piece.volume_offset);
    RecycledVector<PlacedPiece>& part = parts[shard_index(place.slice)];
    part.reserve(payload.pieces().size());
    part.push_back({place, &piece});
  }
  return parts;
}

template <class... Args>
Task<> ArrayVolume::on_every_shard(Task<> (Shard::*method)(Args...), Args... args) {
  TaskGroup group;
  for (const auto& shard : shards_) group.spawn(on(shard->executor(), (*shard.*method)(args...)));
  co_await group.join();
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
  GFRAID_CHECK(payload.length() > 0 && payload.offset() + payload.length() <= info_.size_bytes);
  GFRAID_CHECK((payload.offset() | payload.length()) % info_.sector_bytes == 0);
}

Task<Errno> ArrayVolume::read(Payload& payload) {
  check_bounds(payload);
  return replayed_.empty() ? read_from_shards(payload) : read_with_replayed(payload);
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
  Payload::Piece& piece = payload.pieces().front();
  const Geometry::Place place = geometry_.locate(piece.volume_offset);
  return shards_[shard_index(place.slice)]->read_from_any_executor({place, &piece});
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
  GFRAID_CHECK(!info_.read_only);
  check_bounds(payload);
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
      std::ssize(pieces) == geometry_.data_members || !std::ranges::all_of(pieces, is_there)) {
    co_return false;
  }
  co_return co_await shards_[shard_index(slice)]->write_through_from(*shards_[*own], pieces);
}

// For the writes that the shards have made safe.
Task<Errno> ArrayVolume::make_durable() {
  return flush_mode_ == FlushMode::log ? intents_.sync() : journal_.flush();
}

Task<Errno> ArrayVolume::flush() {
  if (info_.read_only) co_return 0;
  TaskGroup group;
  for (const auto& shard : shards_) {
    if (shard->has_pending_writes()) group.spawn(on(shard->executor(), shard->make_safe()));
  }
  co_await group.join();
  co_return co_await make_durable();
}

Task<Errno> ArrayVolume::flush_in_place() {
  if (info_.read_only) co_return 0;
  const Range all{0, geometry_.slices()};
  co_await on_every_shard(&Shard::write_back, all);
  co_return co_await journal_.flush();
}

Task<Errno> ArrayVolume::replay(uint64_t offset, std::span<const std::byte> bytes) {
  if (info_.read_only) {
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

Task<Errno> ArrayVolume::write_zeroes(uint64_t offset, uint64_t length, bool fua,
                                      bool may_deallocate) {
  const uint64_t end = offset + length;
  const Range middle = may_deallocate ? stripes_to_deallocate({offset, end}) : Range{end, end};
  const Range head{offset, middle.begin};
  const Range tail{middle.end, end};
  Errno error = co_await write_zero_payloads(head);
  if (error == 0) error = co_await deallocate(middle);
  if (error == 0) error = co_await write_zero_payloads(tail);
  if (error == 0 && fua) error = co_await flush();
  co_return error;
}

Task<Errno> ArrayVolume::discard(uint64_t offset, uint64_t length, bool fua) {
  const Range stripes = stripes_to_deallocate({offset, offset + length});
  Errno error = co_await deallocate(stripes);
  if (error == 0 && fua) error = co_await make_durable();
  co_return error;
}

// The whole stripes within `bytes`, provided that every member can zero them cheaply. They need no
// encoding, since the parity of zeros is zeros.
Range ArrayVolume::stripes_to_deallocate(Range bytes) const {
  const Range stripes{round_up(bytes.begin, info_.stripe_bytes),
                      round_down(bytes.end, info_.stripe_bytes)};
  const std::shared_ptr<const Roster> roster = members_.roster();
  const bool is_cheap = std::ranges::all_of(
      roster->members(), [](const auto& member) { return member->disk()->info().zeroes_cheaply; });
  return is_cheap && stripes.begin < stripes.end ? stripes : Range{bytes.end, bytes.end};
}

Task<Errno> ArrayVolume::deallocate(Range bytes) {
  const uint64_t slice_bytes = uint64_t{geometry_.slice_width_bytes()} * geometry_.data_members;
  const uint64_t step = kDeallocationStepBytes * geometry_.data_members;
  Errno error = 0;
  for (uint64_t at = bytes.begin; at < bytes.end && error == 0; at += step) {
    const std::vector<Range> part(1, {at, std::min(at + step, bytes.end)});
    const Range slices{part[0].begin / slice_bytes, part[0].end / slice_bytes};
    GFRAID_CHECK(part[0].begin % slice_bytes == 0 && part[0].end % slice_bytes == 0);
    const Permit turn = co_await deallocating_.acquire();
    co_await on_every_shard(&Shard::hold, slices);
    error = co_await zero_held_slices(slices);
    if (error == 0) error = co_await forget_loss(lost_, ledger_, flusher_, part);
    if (error == 0) error = co_await forget_doubts(geometry_.rows_of(slices));
    co_await on_every_shard(&Shard::release);
  }
  co_return error;
}

Task<Errno> ArrayVolume::zero_held_slices(Range slices) {
  DirtyMap::RegionPin pin(regions_, slices);
  Errno error = co_await mark_durably(pin, false, ledger_);
  if (error != 0) co_return error;

  const uint32_t width = geometry_.slice_width_bytes();
  const std::shared_ptr<const Roster> roster = members_.roster();
  std::vector<MemberWrite> writes;
  for (const auto& member : roster->members()) {
    writes.push_back({member.get(), nullptr, slices.begin * width, {0, slices.size() * width}});
  }
  const LoggedUpdate zeroing{writes};
  error = co_await journal_.apply(zeroing);
  history_.note_logged(slices, journal_.ticket());
  co_return error;
}

Task<Errno> ArrayVolume::forget_doubts(Range rows) {
  if (!doubts_.intersects(rows)) co_return 0;
  const Errno error = co_await flusher_.flush();
  if (error != 0) co_return error;
  doubts_.erase(rows);
  co_return co_await ledger_.commit();
}

Task<Errno> ArrayVolume::write_zero_payloads(Range bytes) {
  const uint64_t step = std::min<uint64_t>(kZeroPayloadBytes, info_.max_payload_bytes);
  Errno error = 0;
  for (uint64_t at = bytes.begin; at < bytes.end && error == 0; at += step) {
    Payload payload = co_await allocate(at, static_cast<uint32_t>(std::min(step, bytes.end - at)));
    for (const Payload::Piece& piece : payload.pieces()) {
      std::memset(piece.bytes().data(), 0, piece.length);
    }
    error = co_await write(std::move(payload), false);
  }
  co_return error;
}

Task<RepairResult> ArrayVolume::repair(uint64_t slice, RepairMode mode, ReadRetries& retries) {
  Shard& shard = *shards_[shard_index(slice)];
  return on(shard.executor(), shard.repair(slice, mode, retries));
}

Task<> ArrayVolume::write_back_idle(bool with_intents) {
  return on_every_shard(&Shard::write_back_idle, with_intents);
}

Task<> ArrayVolume::drain() { return on_every_shard(&Shard::drain); }

}  // namespace gfraid
