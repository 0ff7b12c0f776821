#include "stripe/window.h"

#include <algorithm>

#include "format/wire.h"

namespace gfraid {
namespace {

// Of data. Enough for long requests, and little enough that a stream keeps several in flight.
constexpr uint64_t kMostWindowBytes = 4 * kMiB;

class Window {
 public:
  Window(ShardContext& context, std::span<SliceUpdate* const> updates, Priority priority)
      : context_(context),
        updates_(updates),
        slices_{updates.front()->slice, updates.back()->slice + 1},
        priority_(priority) {
    GFRAID_CHECK(slices_.size() == updates.size());
  }

  Task<Errno> run() {
    Allocator::Fill fill;
    if (!context_.space.is_all(Space::used, slices_)) fill = co_await take_space();
    if (fill.error != 0) co_return fill.error;
    const bool fills = fill.hold != nullptr;
    bool skips_log = !fills && can_skip_log();
    DirtyMap::RegionPin pin(context_.regions, slices_);
    Errno error = co_await mark_durably(pin, skips_log, context_.ledger);
    if (error != 0) co_return error;
    // As for any update, the roster comes after the mark.
    roster_ = context_.members.roster();
    skips_log &= roster_->is_whole();
    co_await context_.checksums.make_room();
    const Permit scratch =
        co_await context_.scratch.acquire(updates_.size() * geometry().parity_members);
    const bool needs_sums = (!skips_log && !fills) || context_.checksums.table() != nullptr;
    if (needs_sums) sums_.resize(updates_.size() * sums_per_slice());
    {
      const RecycledVector<Coding> codings = list_codings();
      co_await context_.coder.run(codings, urgency_of(priority_));
    }

    RecycledVector<MemberWrite> writes = list_writes(!skips_log && !fills);
    if (fills) {
      co_await write_in_place(writes, priority_);
      put_sums();
      context_.allocator.end_fill(slices_);
    } else if (skips_log) {
      GFRAID_CHECK(writes.size() == updates_.size() * geometry().slots());  // Rule 4.
      co_await write_in_place(writes, priority_);
      put_sums();
      context_.journal.note_unlogged_write();
      context_.history.note_unlogged(slices_, context_.flusher.ticket());
    } else {
      const std::function<void()> take_effect = [this] { put_sums(); };
      const LoggedUpdate logged{writes, priority_, {}, &take_effect};
      error = co_await context_.journal.apply(logged);
      context_.history.note_logged(slices_, context_.journal.ticket());
    }
    parities_.clear();
    co_return error;
  }

 private:
  const Geometry& geometry() const { return roster_->geometry_of(slices_.begin); }
  size_t sums_per_slice() const { return size_t{geometry().rows_per_slice()} * geometry().slots(); }

  bool has_intents() const {
    return std::ranges::any_of(updates_,
                               [](const SliceUpdate* update) { return update->last_intent != 0; });
  }

  // Begins a fill, or else makes all of the space used.
  Task<Allocator::Fill> take_space() {
    Allocator::Fill fill;
    if (!has_intents()) fill = co_await context_.allocator.begin_fill(slices_);
    if (fill.error == 0 && !fill.hold) fill.error = co_await context_.allocator.claim(slices_);
    co_return fill;
  }

  // Rule 4, for used space.
  bool can_skip_log() const {
    const auto is_in_the_log = [this](const SliceUpdate* update) {
      return context_.journal.may_hold(context_.history.journal_ticket(update->slice));
    };
    const std::shared_ptr<const Roster> roster = context_.members.roster();
    return !context_.log_everything && !has_intents() &&
           std::ranges::none_of(updates_, is_in_the_log) &&
           !context_.space.has_unsaved_claims(slices_) && roster->is_whole() &&
           !roster->placement().has_two_geometries();
  }

  Buffer& buffer(size_t index, int position) {
    const int k = geometry().data_members;
    return position < k ? updates_[index]->changes[position].buffer
                        : parities_[index * geometry().parity_members + position - k];
  }

  RecycledVector<Coding> list_codings() {
    const int k = geometry().data_members;
    const std::shared_ptr<const Transform> encoder = context_.coder.encoder(geometry());

    parities_.resize(updates_.size() * geometry().parity_members);
    for (Buffer& parity : parities_) parity = context_.pool.take();
    RecycledVector<Coding> codings(updates_.size());
    for (size_t index = 0; index < codings.size(); ++index) {
      Coding& coding = codings[index];
      coding.transform = encoder;
      coding.rows = rows_of({0, geometry().slice_width_bytes()});
      coding.inputs.resize(k);
      coding.outputs.resize(geometry().parity_members);
      for (int i = 0; i < k; ++i) coding.inputs[i] = &buffer(index, i);
      for (int i = k; i < geometry().slots(); ++i) coding.outputs[i - k] = &buffer(index, i);
      if (!sums_.empty()) coding.sums = &sums_[index * sums_per_slice()];
    }
    return codings;
  }

  std::span<uint32_t> crcs_of(size_t index, int position, int positions = 1) {
    const size_t blocks = geometry().rows_per_slice();
    return std::span(sums_).subspan(index * sums_per_slice() + position * blocks,
                                    positions * blocks);
  }

  // A table comes only while nothing is being written, so the codec has been asked for them.
  void put_sums() {
    SumTable* table = context_.checksums.table();
    if (table == nullptr) return;
    const int k = geometry().data_members;
    const int together = geometry().slices_per_stripe() == 1 ? k : 1;
    for (size_t index = 0; index < updates_.size(); ++index) {
      for (int position = 0; position < k; position += together) {
        const std::span<uint32_t> sums = crcs_of(index, position, together);
        std::ranges::transform(sums, sums.begin(), sum_from_crc);
        table->put(geometry().volume_offset(slices_.begin + index, position), sums);
      }
    }
  }

  // The log's CRCs come from the codec's sums, so that no core has to touch the bytes for them.
  RecycledVector<MemberWrite> list_writes(bool is_logged) {
    const uint32_t width = geometry().slice_width_bytes();
    RecycledVector<MemberWrite> writes;
    writes.reserve(updates_.size() * geometry().slots());
    for (size_t index = 0; index < updates_.size(); ++index) {
      const uint64_t slice = slices_.begin + index;
      for (int position = 0; position < geometry().slots(); ++position) {
        std::optional<uint32_t> crc;
        if (is_logged) crc = join_block_crcs(crcs_of(index, position));
        for (Member* member : roster_->targets(slice, position)) {
          writes.push_back({member, &buffer(index, position), slice * width, Range{0, width}, crc});
        }
      }
    }
    return writes;
  }

  ShardContext& context_;
  const std::span<SliceUpdate* const> updates_;
  const Range slices_;
  const Priority priority_;
  std::shared_ptr<const Roster> roster_;
  RecycledVector<Buffer> parities_;
  RecycledVector<uint32_t> sums_;  // Empty if neither the log nor a table needs them.
};

}  // namespace

// Scratch is counted for the most parities, since they can be added while the array runs.
size_t most_slices_in_a_window(const ShardContext& context, const Geometry& geometry) {
  const uint64_t width = geometry.slice_width_bytes();
  return std::min({kMostWindowBytes / (width * geometry.data_members),
                   context.journal.most_update_bytes() / width,
                   context.scratch.capacity() / kMaxParityChunks});
}

bool can_write_window(const ShardContext& context, const Geometry& geometry, uint64_t slice) {
  const uint64_t stripe_offset = slice / geometry.slices_per_stripe() * geometry.stripe_bytes();
  return !context.doubts.intersects(geometry.rows_of({slice, slice + 1})) &&
         !context.lost.intersects({stripe_offset, stripe_offset + geometry.stripe_bytes()});
}

Task<Errno> update_window(ShardContext& context, std::span<SliceUpdate* const> updates,
                          Priority priority) {
  if (context.members.has_halted()) co_return EIO;
  Window window(context, updates, priority);
  co_return co_await window.run();
}

}  // namespace gfraid
