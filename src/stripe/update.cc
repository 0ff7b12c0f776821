#include "stripe/update.h"

#include <cstring>
#include <numeric>

#include "stripe/loss.h"
#include "stripe/slice_image.h"

namespace gfraid {
namespace {

class Updater {
 public:
  Updater(Workbench& bench, SliceUpdate& update, ReadRetries& retries)
      : bench_(bench),
        update_(update),
        retries_(retries),
        slice_(update.slice),
        k_(static_cast<int>(update.changes.size())) {
    for (int position = 0; position < k_; ++position) {
      changed_[position] = update.changes[position].sectors.touched_rows();
      replaced_[position] = update.changes[position].sectors.whole_rows();
      rows_ |= changed_[position];
      to_write_[position] = changed_[position] | update.rows_to_salvage;
    }
    rows_ |= update.rows_to_salvage;
  }

  Task<Errno> run() {
    const bool may_skip_log = update_.is_whole_stripe && !bench_.log_everything &&
                              bench_.history[slice_].logged_lap < bench_.journal.lap() &&
                              bench_.members.roster()->is_whole();
    DirtyMap::Visit visit(bench_.regions, {slice_, slice_ + 1});
    Errno error = 0;
    if (!visit.mark(may_skip_log)) error = co_await bench_.ledger.commit();
    if (error != 0) co_return error;

    // Only now, so that a member which joins later finds the region marked, and catches up on it.
    roster_ = bench_.members.roster();
    error = co_await prepare();
    if (error != 0) co_return error;

    std::vector<MemberWrite> writes = list_writes();
    if (may_skip_log && roster_->is_whole()) {
      co_await write_in_place(writes, update_.priority);
      bench_.history[slice_].unlogged_ticket = bench_.flusher.ticket();
    } else {
      error = co_await write_through_log(writes);
    }
    if (error != 0 || !bench_.lost.any()) co_return error;
    const std::vector<Range> written = new_bytes();
    co_return co_await forget_loss(bench_.lost, bench_.ledger, bench_.flusher, written);
  }

 private:
  const Geometry& geometry() const { return roster_->geometry(); }

  // Leaves whole new blocks in the changes' buffers, and their parity in `parities_`.
  Task<Errno> prepare() {
    parity_positions_.reserve(geometry().parity_members);
    for (int position = k_; position < geometry().slots(); ++position) {
      if (!roster_->targets(slice_, position).empty()) parity_positions_.push_back(position);
    }
    const bool needs_old_data = std::any_of(replaced_.begin(), replaced_.begin() + k_,
                                            [&](Rows rows) { return rows != rows_; });
    const size_t most =
        needs_old_data ? most_scratch_buffers(geometry()) : parity_positions_.size();
    scratch_ = co_await bench_.scratch.acquire(most);
    if (needs_old_data) {
      const Errno error = co_await load_old_data();
      if (error != 0) co_return error;
      complete_partial_blocks();
    }

    parities_.resize(parity_positions_.size());
    for (Buffer& parity : parities_) parity = bench_.pool.take();
    const std::vector<Coding> codings = list_codings();
    co_await bench_.coder.run(codings, urgency_of(update_.priority));
    // Most of an update's life is spent waiting for the log, so leave the buffers to others.
    if (to_write_ == changed_) {
      old_.reset();
      scratch_.shrink_to(parities_.size());
    }
    co_return 0;
  }

  // Either the blocks that change and their parities, to add the difference (read-modify-write),
  // or the rest of the rows, to encode them afresh (reconstruct-write).
  Task<Errno> load_old_data() {
    RowsByPosition to_modify = changed_;
    for (const int position : parity_positions_) to_modify[position] = rows_;
    RowsByPosition to_reconstruct{};
    for (int position = 0; position < k_; ++position) {
      to_reconstruct[position] = rows_ & ~replaced_[position];
    }

    old_.emplace(bench_, *roster_, slice_, SliceImage::Manner{update_.priority});
    Rows undecided = 0;
    if (bench_.verify) undecided = co_await old_->check(rows_);
    if (old_->is_inconclusive()) {
      retries_.note_failure(*old_, rows_);
      co_return EAGAIN;
    }
    // Adding a difference keeps a mismatch: bad if a crash left it, good if it is evidence.
    const bool may_modify = !bench_.regions.is_suspect(slice_) && update_.rows_to_salvage == 0;
    modifies_ =
        may_modify && (undecided != 0 || old_->cost(to_modify) < old_->cost(to_reconstruct));
    Rows missing = co_await old_->load(modifies_ ? to_modify : to_reconstruct);
    // The other way needs other blocks, and may get past without giving up any.
    if (missing != 0 && may_modify) {
      modifies_ = !modifies_;
      missing = co_await old_->load(modifies_ ? to_modify : to_reconstruct);
    }
    if (missing == 0) co_return 0;

    modifies_ = false;
    missing = co_await old_->load(to_reconstruct);
    const Errno error = co_await bench_.ledger.settle();
    if (error != 0) co_return error;
    if (!retries_.note_failure(*old_, missing)) co_return EAGAIN;
    co_return co_await give_up(to_reconstruct);
  }

  // Lists the wanted blocks that are missing as lost, and puts zeros in their place.
  Task<Errno> give_up(const RowsByPosition& wanted) {
    std::vector<Range> lost;
    for (int position = 0; position < k_; ++position) {
      const uint64_t base = geometry().volume_offset(slice_, position);
      Rows rows = wanted[position] & ~old_->valid(position);
      to_write_[position] |= rows;
      while (rows != 0) {
        const Range run = take_run(rows);
        std::memset(old_->buffer(position).data() + run.begin, 0, run.size());
        lost.push_back({base + run.begin, base + run.end});
      }
    }
    co_return co_await record_loss(bench_, lost);
  }

  void complete_partial_blocks() {
    for (int position = 0; position < k_; ++position) {
      const Change& change = update_.changes[position];
      for (Rows partial = changed_[position] & ~replaced_[position]; partial != 0;) {
        for (const Range gap : change.sectors.runs(take_run(partial), false)) {
          std::memcpy(change.buffer.data() + gap.begin, old_->buffer(position).data() + gap.begin,
                      gap.size());
        }
      }
    }
  }

  std::vector<Coding> list_codings() {
    std::vector<Coding> codings;
    for (Rows rows = parities_.empty() ? 0 : rows_; rows != 0; rows &= ~codings.back().rows) {
      const int row = std::countr_zero(rows);
      Coding& coding = codings.emplace_back(modifies_ ? modification(row) : encoding(row));
      coding.rows = rows & rows_like(changed_, k_, row);
      coding.outputs.reserve(parities_.size());
      for (Buffer& parity : parities_) coding.outputs.push_back(&parity);
    }
    return codings;
  }

  Coding modification(int row) {
    const std::vector<int> changed = positions_with(changed_, k_, row);
    Coding coding{bench_.coder.updater(changed, parity_positions_)};
    coding.inputs.reserve(2 * changed.size() + parity_positions_.size());
    for (const int position : changed) coding.inputs.push_back(&old_->buffer(position));
    for (const int position : changed) coding.inputs.push_back(&update_.changes[position].buffer);
    for (const int position : parity_positions_) coding.inputs.push_back(&old_->buffer(position));
    return coding;
  }

  Coding encoding(int row) {
    std::vector<int> data(k_);
    std::iota(data.begin(), data.end(), 0);
    Coding coding{bench_.coder.decoder(data, parity_positions_)};
    coding.inputs.reserve(k_);
    for (const int position : data) {
      const bool is_new = (changed_[position] & row_bit(row)) != 0;
      coding.inputs.push_back(is_new ? &update_.changes[position].buffer : &old_->buffer(position));
    }
    return coding;
  }

  std::vector<MemberWrite> list_writes() {
    std::vector<MemberWrite> writes;
    writes.reserve(geometry().slots());
    const uint64_t offset = slice_ * geometry().slice_width_bytes();
    const auto add = [&](int position, Buffer& buffer, Rows rows) {
      while (rows != 0) {
        const Range run = take_run(rows);
        for (Member* member : roster_->targets(slice_, position)) {
          writes.push_back({member, &buffer, offset, run});
        }
      }
    };
    for (int position = 0; position < k_; ++position) {
      add(position, update_.changes[position].buffer, changed_[position]);
      const Rows unchanged = to_write_[position] & ~changed_[position];
      if (unchanged != 0) add(position, old_->buffer(position), unchanged);
    }
    for (size_t i = 0; i < parities_.size(); ++i) add(parity_positions_[i], parities_[i], rows_);
    return writes;
  }

  Task<Errno> write_through_log(std::span<MemberWrite> writes) {
    // The logged parity relies on the blocks around the change, which no log may hold.
    Errno error = co_await bench_.flusher.flush(bench_.history[slice_].unlogged_ticket);
    if (error == 0) error = co_await bench_.journal.apply(writes, update_.priority);
    bench_.history[slice_].logged_lap = bench_.journal.lap();
    co_return error;
  }

  std::vector<Range> new_bytes() const {
    std::vector<Range> ranges;
    const Range width{0, geometry().slice_width_bytes()};
    for (int position = 0; position < k_; ++position) {
      const uint64_t base = geometry().volume_offset(slice_, position);
      for (const Range run : update_.changes[position].sectors.runs(width, true)) {
        ranges.push_back({base + run.begin, base + run.end});
      }
    }
    return ranges;
  }

  Workbench& bench_;
  SliceUpdate& update_;
  ReadRetries& retries_;
  const uint64_t slice_;
  const int k_;
  Rows rows_ = 0;              // Those that get new parity.
  RowsByPosition changed_{};   // Those with new sectors,
  RowsByPosition replaced_{};  // and those with nothing else.
  RowsByPosition to_write_{};

  std::shared_ptr<const Roster> roster_;
  Permit scratch_;
  std::optional<SliceImage> old_;
  bool modifies_ = false;
  std::vector<int> parity_positions_;  // Those that have a member.
  std::vector<Buffer> parities_;
};

}  // namespace

Task<Errno> update_slice(Workbench& bench, SliceUpdate& update, ReadRetries& retries) {
  if (bench.members.has_halted()) co_return EIO;
  Updater updater(bench, update, retries);
  co_return co_await updater.run();
}

}  // namespace gfraid
