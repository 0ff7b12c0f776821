#include "stripe/update.h"

#include <cstring>
#include <numeric>

#include "format/wire.h"
#include "stripe/loss.h"
#include "stripe/slice_image.h"

namespace gfraid {
namespace {

// Of consecutive data blocks that an update writes.
struct NewSums {
  uint64_t volume_offset;
  size_t count;
  std::array<Sum, kMaxRows> sums{};
};

class Updater {
 public:
  Updater(ShardContext& context, SliceUpdate& update, ReadRetries& retries)
      : context_(context),
        update_(update),
        retries_(retries),
        slice_(update.slice),
        k_(static_cast<int>(update.changes.size())) {
    for (int position = 0; position < k_; ++position) {
      changed_[position] = update.changes[position].sectors.touched_rows();
      replaced_[position] = update.changes[position].sectors.whole_rows();
      rows_ |= changed_[position];
      to_write_[position] = changed_[position] | update.rows_to_rewrite;
    }
    GFRAID_CHECK((rows_ == 0) != (update.rows_to_rewrite == 0));
    rows_ |= update.rows_to_rewrite;
    for (int position = 0; position < k_; ++position) partial_ |= rows_ & ~replaced_[position];
  }

  Task<Errno> run() {
    DirtyMap::RegionPin pin(context_.regions, {slice_, slice_ + 1});
    Errno error = co_await mark_durably(pin, false, context_.ledger);
    if (error == 0 && !context_.space.is_used(slice_)) error = co_await claim();
    if (error != 0) co_return error;
    co_await context_.checksums.make_room();

    // Take the roster only after marking the region. A member that joins too late to get this write
    // then finds the region marked, and catches up on it.
    roster_ = context_.members.roster();
    error = co_await prepare();
    if (error != 0 || rows_ == 0) co_return error;

    RecycledVector<MemberWrite> writes = list_writes();
    if (update_.priority != Priority::urgent) pack_parities(writes);
    error = co_await write_through_log(writes);
    if (error == 0 && context_.doubts.any()) error = co_await forget_doubts();
    if (error != 0 || !context_.lost.any()) co_return error;
    const std::vector<Range> written = new_bytes();
    co_return co_await forget_loss(context_.lost, context_.ledger, context_.flusher, written);
  }

 private:
  const Geometry& geometry() const { return roster_->geometry_of(slice_); }
  bool is_dead(int position) const { return !roster_->placement().volume_offset(slice_, position); }

  bool is_settled_by_admin() const {
    return update_.reason == RewriteReason::trust_data ||
           update_.reason == RewriteReason::trust_parity;
  }

  Task<Errno> claim() {
    const Range slices{slice_, slice_ + 1};
    is_blank_ = !context_.space.holds_data(slice_) &&
                !context_.doubts.intersects(context_.members.roster()->geometry().rows_of(slices));
    return context_.allocator.claim(slices);
  }

  // Leaves whole new blocks in the changes' buffers, and their parity in `parities_`.
  Task<Errno> prepare() {
    parity_positions_.reserve(geometry().parity_members);
    for (int position = k_; position < geometry().slots(); ++position) {
      if (!roster_->targets(slice_, position).empty()) parity_positions_.push_back(position);
    }
    const size_t most = partial_ != 0 ? most_scratch_buffers(geometry()) : parity_positions_.size();
    scratch_ = co_await context_.scratch.acquire(most);
    if (partial_ != 0) {
      Errno error = co_await load_old_data();
      if (error == 0 && update_.reason == RewriteReason::reclaim) co_await reclaim_lost_sectors();
      if (error == 0 && rows_ != 0) error = co_await record_doubts();
      if (error != 0 || rows_ == 0) co_return error;
      complete_partial_blocks();
    }

    parities_.resize(parity_positions_.size());
    for (Buffer& parity : parities_) parity = context_.pool.take();
    const RecycledVector<Coding> codings = list_codings();
    co_await context_.coder.run(codings, urgency_of(update_.priority));
    list_telltales();
    // An update spends most of its time waiting for the log, so free the old blocks' buffers now.
    if (to_write_ == changed_) {
      old_.reset();
      scratch_.shrink_to(parities_.size());
    }
    co_return 0;
  }

  // The old blocks that the update must load. A row in `modified` needs the blocks that change and
  // the parities, to add the difference (read-modify-write). Any other needs the data that is not
  // replaced, to encode it afresh (reconstruct-write). In an 8+2 array, changing one block of a row
  // takes 3 reads the first way, and 7 the second.
  RowsByPosition needed_blocks(Rows modified) const {
    RowsByPosition needed{};
    for (int position = 0; position < k_; ++position) {
      needed[position] =
          (modified & changed_[position]) | (partial_ & ~modified & ~replaced_[position]);
    }
    for (const int position : parity_positions_) {
      needed[position] = modified & (old_->valid(position) | ~old_->undecided());
    }
    return needed;
  }

  Task<Rows> load_needed_blocks() {
    const RowsByPosition needed = needed_blocks(rmw_rows_);
    co_return co_await old_->load(needed);
  }

  // The mismatched rows whose parity may still correct a block that no client has overwritten.
  // Encoding them afresh would destroy that evidence.
  Rows rows_with_evidence() const {
    const SliceDoubts& doubts = old_->doubts();
    Rows with_old_data = 0;
    Rows with_parity = 0;
    for (int position = 0; position < k_; ++position) {
      with_old_data |= ~(replaced_[position] | doubts.of(Doubt::overwritten, position));
    }
    for (const int position : parity_positions_) with_parity |= old_->valid(position);
    return old_->undecided() & doubts.of(Doubt::mismatch) & with_old_data & with_parity;
  }

  // Chooses how each row gets its parity, and loads the old blocks for that. For a rewrite, also
  // removes from `rows_` the rows for which its RewriteReason does not hold.
  Task<Errno> load_old_data() {
    old_.emplace(context_, *roster_, slice_,
                 SliceImage::Options{.priority = update_.priority,
                                     .trusts_old_data = is_settled_by_admin(),
                                     .trusts_parity = update_.reason == RewriteReason::trust_parity,
                                     .is_blank = is_blank_,
                                     .ignores_sums = is_settled_by_admin()});
    const SliceDoubts& doubts = old_->doubts();
    // A reclaim rewrites the parities, and comes before the repair has checked the slice.
    const bool checks_all = context_.verify || update_.reason == RewriteReason::reclaim;
    const Rows to_check = checks_all ? partial_ : partial_ & doubts.of(Doubt::mismatch);
    if (to_check != 0) co_await old_->check(to_check);
    if (old_->is_inconclusive()) {
      retries_.note_failure(*old_, rows_);
      co_return EAGAIN;
    }

    // Read-modify-write preserves any mismatch between data and parity. That is bad where a resync
    // would repair the mismatch. It is good where the mismatch is evidence, or where the row cannot
    // be encoded afresh without giving up a block.
    const bool is_in_sync = !context_.regions.needs_resync(slice_);
    const Rows may_modify = ~update_.rows_to_rewrite & (is_in_sync ? partial_ : doubts.unsure());
    if (is_in_sync && old_->cost(needed_blocks(partial_)) < old_->cost(needed_blocks(0))) {
      rmw_rows_ = may_modify & ~doubts.of_any_kind();
    }
    rmw_rows_ |= may_modify & rows_with_evidence();
    Rows missing = co_await load_needed_blocks();
    if (update_.rows_to_rewrite != 0 && update_.reason != RewriteReason::salvage) {
      partial_ = rows_ &= ~(missing | (is_settled_by_admin() ? 0 : old_->undecided()));
      for (Rows& rows : to_write_) rows &= rows_;
      co_return 0;
    }
    // Where blocks are missing, switch between read-modify-write and reconstruct-write. The other
    // method needs different blocks, and may succeed without giving up any.
    if ((missing & may_modify) != 0) {
      rmw_rows_ ^= missing & may_modify;
      missing = co_await load_needed_blocks();
    }
    GFRAID_CHECK(is_in_sync || (rmw_rows_ & ~doubts.unsure()) == 0);  // Rule 10.
    if (missing == 0) co_return 0;

    rmw_rows_ &= ~missing;
    missing = co_await load_needed_blocks();
    const Errno error = co_await context_.ledger.commit_failures();
    if (error != 0) co_return error;
    if ((missing & rmw_rows_) != 0 || !retries_.note_failure(*old_, missing)) co_return EAGAIN;
    co_return co_await give_up();
  }

  // Records, before the write, how it will affect the rows that are in doubt (Rule 18). In
  // rows that are encoded afresh, also adds to `to_write_` every data block that may be wrong
  // on its member.
  Task<Errno> record_doubts() {
    SliceDoubts& doubts = old_->doubts();
    if ((doubts.of_any_kind() & partial_) == 0) co_return 0;
    const Rows mismatches = partial_ & doubts.of(Doubt::mismatch);
    const Rows afresh = partial_ & ~rmw_rows_;
    Rows recorded = mismatches | (rmw_rows_ & doubts.unsure());
    for (int position = 0; position < k_; ++position) {
      doubts.add(Doubt::overwritten, position, doubts.unsure() & rmw_rows_ & changed_[position]);
      to_write_[position] |= afresh & (mismatches | doubts.of(Doubt::no_witness, position) |
                                       doubts.of(Doubt::unreadable, position));
      to_write_[position] &= ~left_as_they_lie_[position];
      if (roster_->targets(slice_, position).empty() || !reclaimed_.empty()) continue;
      // A stranded block is about to be overwritten with the zeros that stand in for it, so it can
      // no longer be reclaimed.
      const Rows spoilt =
          doubts.of(Doubt::stranded, position) & to_write_[position] & ~replaced_[position];
      doubts.remove(Doubt::stranded, position, spoilt);
      recorded |= spoilt;
    }
    for (const int position : parity_positions_) {
      recorded |= skipped_parities_[position] = rmw_rows_ & ~old_->valid(position);
      doubts.add(Doubt::no_witness, position, skipped_parities_[position]);
    }
    if (!is_settled_by_admin()) {
      doubts.add(Doubt::unproven,
                 mismatches & afresh & old_->undecided() & ~old_->sums().covered());
    }
    if (recorded == 0) co_return 0;
    co_return co_await context_.ledger.commit();
  }

  Task<Errno> forget_doubts() {
    SliceDoubts doubts(context_.doubts, geometry(), slice_);
    for (int position = 0; position < k_; ++position) {
      doubts.remove(Doubt::stranded, position, replaced_[position]);
    }
    Rows renewed = rows_ & ~rmw_rows_ & doubts.of_any_kind();
    // Rows that are only torn can stay on record: the resync will clear them, and nothing needs
    // their parity before that.
    if (roster_->is_whole() && context_.regions.needs_resync(slice_)) {
      renewed &= ~doubts.only_torn() | doubts.of(Doubt::no_witness) | doubts.of(Doubt::unproven);
    }
    if (renewed == 0) co_return 0;
    const Errno error = co_await context_.flusher.flush();
    if (error != 0) co_return error;
    doubts.remove_settled(renewed);
    for (const Rows rows : left_as_they_lie_) doubts.add(Doubt::mismatch, rows);
    doubts.remove(Doubt::unproven, is_settled_by_admin() ? renewed : renewed & ~partial_);
    co_return co_await context_.ledger.commit();
  }

  // Lists the needed blocks that are missing as lost, and puts zeros in their place. But one that
  // only fails its sum stays as it lies, and goes into the parity like that. It still reads as an
  // error, and an admin can still get its bytes.
  Task<Errno> give_up() {
    const RowsByPosition wanted = needed_blocks(rmw_rows_);
    RowsByPosition unchanged{};
    for (int position = 0; position < k_; ++position) {
      unchanged[position] = wanted[position] & ~changed_[position];
    }
    left_as_they_lie_ = co_await old_->read_disproved_blocks(unchanged);
    std::vector<Range> lost;
    for (int position = 0; position < k_; ++position) {
      const std::optional<uint64_t> base = roster_->placement().volume_offset(slice_, position);
      Rows rows = wanted[position] & ~old_->valid(position) & ~left_as_they_lie_[position];
      to_write_[position] |= rows;
      SliceDoubts& doubts = old_->doubts();
      doubts.remove(Doubt::stranded, position, rows);
      if (roster_->targets(slice_, position).empty()) {
        doubts.add(Doubt::stranded, position, rows & doubts.known_current(position));
      }
      while (rows != 0) {
        const Range run = take_run(rows);
        std::memset(old_->buffer(position).data() + run.begin, 0, run.size());
        if (base) lost.push_back({*base + run.begin, *base + run.end});
      }
    }
    const Errno error = co_await record_loss(context_, lost);
    for (const Range range : lost) {
      GFRAID_CHECK(error != 0 ||
                   context_.ledger.committed()->lost_bytes.intersects(range));  // Rule 12.
    }
    co_return error;
  }

  // Recovers stranded blocks. In the sectors that are still listed as lost, replaces the zeros with
  // the bytes on the member that has returned.
  Task<> reclaim_lost_sectors() {
    for (int position = 0; position < k_; ++position) {
      Member* member = roster_->returned(slice_, position);
      if (member == nullptr || member->holds(slice_) || is_dead(position)) continue;
      const uint64_t base = geometry().volume_offset(slice_, position);
      for (Rows rows = rows_ & old_->doubts().of(Doubt::stranded, position); rows != 0;) {
        const Range row = bytes_of_row(take_row(rows));
        const Blocks block(kBlockBytes);
        const Errno error =
            co_await member->read(block, slice_ * geometry().slice_width_bytes() + row.begin);
        for (uint64_t at = row.begin; at < row.end && error == 0; at += kSectorBytes) {
          const Range sector{base + at, base + at + kSectorBytes};
          if (!context_.lost.intersects(sector)) continue;
          std::memcpy(old_->buffer(position).data() + at, &block.bytes()[at - row.begin],
                      kSectorBytes);
          reclaimed_.push_back(sector);
        }
      }
    }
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

  RecycledVector<Coding> list_codings() {
    RecycledVector<Coding> codings;
    for (Rows rows = parities_.empty() ? 0 : rows_; rows != 0; rows &= ~codings.back().rows) {
      const int row = std::countr_zero(rows);
      const bool modifies = (rmw_rows_ & row_bit(row)) != 0;
      Coding& coding = codings.emplace_back(modifies ? modification(row) : encoding(row));
      coding.rows = rows & rows_like(changed_, k_, row) & (modifies ? rmw_rows_ : ~rmw_rows_);
      coding.outputs.reserve(parities_.size());
      for (Buffer& parity : parities_) coding.outputs.push_back(&parity);
    }
    return codings;
  }

  Coding modification(int row) {
    const Positions changed = positions_with(changed_, k_, row);
    Coding coding{context_.coder.updater(k_, changed, parity_positions_)};
    coding.inputs.reserve(2 * changed.size() + parity_positions_.size());
    for (const int position : changed) coding.inputs.push_back(&old_block(position, row));
    for (const int position : changed) coding.inputs.push_back(&update_.changes[position].buffer);
    for (const int position : parity_positions_) coding.inputs.push_back(&old_->buffer(position));
    return coding;
  }

  Buffer& old_block(int position, int row) {
    GFRAID_CHECK((old_->valid(position) & row_bit(row)) != 0);
    return old_->buffer(position);
  }

  Coding encoding(int row) {
    Positions data(k_);
    std::iota(data.begin(), data.end(), 0);
    Coding coding{context_.coder.decoder(data, parity_positions_)};
    coding.inputs.reserve(k_);
    for (const int position : data) {
      const bool is_new = (changed_[position] & row_bit(row)) != 0;
      coding.inputs.push_back(is_new ? &update_.changes[position].buffer : &old_->buffer(position));
    }
    return coding;
  }

  // Telltales save a small update the trip for a seal. They need every old block, as it durably is
  // on its member. And they are of use only if a flush then makes the new blocks durable in place.
  void list_telltales() {
    const bool is_plain =
        rmw_rows_ == rows_ && to_write_ == changed_ && old_->doubts().of_any_kind() == 0;
    if (!is_plain || update_.priority != Priority::urgent || !context_.flushes_in_place ||
        !roster_->is_whole() ||
        context_.journal.may_hold(context_.history.journal_ticket(slice_))) {
      return;
    }
    bool knows_all = true;
    const auto add = [&](int position, Buffer& buffer, Rows rows) {
      knows_all &= (rows & ~old_->verbatim(position)) == 0;
      while (rows != 0 && knows_all) {
        const MemberWrite write{roster_->targets(slice_, position).front(), &buffer,
                                slice_ * geometry().slice_width_bytes(), take_run(rows)};
        write.add_telltales(old_->buffer(position), telltales_);
      }
    };
    for (int position = 0; position < k_; ++position) {
      add(position, update_.changes[position].buffer, changed_[position]);
    }
    for (size_t i = 0; i < parities_.size(); ++i) add(parity_positions_[i], parities_[i], rows_);
    if (!knows_all) telltales_.clear();
  }

  // Returns the CRC of all those blocks, which the log needs.
  uint32_t note_sums(int position, const Buffer& buffer, Range run) {
    NewSums& noted = new_sums_.emplace_back(
        NewSums{geometry().volume_offset(slice_, position) + run.begin, run.size() / kBlockBytes});
    const std::span<uint32_t> crcs = std::span(noted.sums).first(noted.count);
    for (size_t i = 0; i < crcs.size(); ++i) {
      crcs[i] = crc32c({buffer.data() + run.begin + i * kBlockBytes, kBlockBytes});
    }
    const uint32_t crc = join_block_crcs(crcs);
    std::ranges::transform(crcs, crcs.begin(), sum_from_crc);
    return crc;
  }

  void put_sums() const {
    SumTable* table = context_.checksums.table();
    if (table == nullptr) return;
    for (const NewSums& noted : new_sums_) {
      table->put(noted.volume_offset, std::span(noted.sums).first(noted.count));
    }
  }

  RecycledVector<MemberWrite> list_writes() {
    RecycledVector<MemberWrite> writes;
    writes.reserve(geometry().slots());
    const uint64_t offset = slice_ * geometry().slice_width_bytes();
    const auto add = [&](int position, Buffer& buffer, Rows rows) {
      while (rows != 0) {
        const Range run = take_run(rows);
        std::optional<uint32_t> crc;
        if (position < k_ && context_.checksums.table() != nullptr && !is_dead(position)) {
          crc = note_sums(position, buffer, run);
        }
        for (Member* member : roster_->targets(slice_, position)) {
          writes.push_back({member, &buffer, offset, run, crc});
        }
      }
    };
    for (int position = 0; position < k_; ++position) {
      add(position, update_.changes[position].buffer, changed_[position]);
      const Rows unchanged = to_write_[position] & ~changed_[position];
      if (unchanged != 0) add(position, old_->buffer(position), unchanged);
    }
    for (size_t i = 0; i < parities_.size(); ++i) {
      add(parity_positions_[i], parities_[i], rows_ & ~skipped_parities_[parity_positions_[i]]);
    }
    return writes;
  }

  // Moves a single row's parities into unused rows of a data buffer. The update then waits for the
  // log with no scratch, and so a commit can gather many more.
  void pack_parities(std::span<MemberWrite> writes) {
    const uint64_t rows = geometry().rows_per_slice();
    if (old_ || !std::has_single_bit(rows_) || writes.size() >= rows) return;
    const auto is_changed = [](const Change& change) { return static_cast<bool>(change.buffer); };
    Buffer& shelf = std::ranges::find_if(update_.changes, is_changed)->buffer;
    Rows unused = ~rows_;
    for (MemberWrite& write : writes) {
      if (std::ranges::none_of(parities_,
                               [&](Buffer& parity) { return &parity == write.buffer; })) {
        continue;
      }
      const Range row = bytes_of_row(take_row(unused));
      std::memcpy(shelf.data() + row.begin, write.bytes().data(), kBlockBytes);
      write = {write.member, &shelf, write.place().begin - row.begin, row};
    }
    parities_.clear();
    scratch_ = {};
  }

  Task<Errno> write_through_log(std::span<MemberWrite> writes) {
    // Logged parity is valid only with the row's unchanged blocks. If those were written without
    // the log they may not be durable yet, so flush them first.
    const uint64_t ticket = context_.history.flusher_ticket(slice_);
    Errno error = co_await context_.flusher.flush(ticket);
    GFRAID_CHECK(context_.flusher.has_flushed(ticket));  // Rule 5.
    const std::function<void()> take_effect = [this] { put_sums(); };
    const LoggedUpdate logged{writes, update_.priority, telltales_, &take_effect};
    if (error == 0) error = co_await context_.journal.apply(logged);
    context_.history.note_logged({slice_, slice_ + 1}, context_.journal.ticket());
    co_return error;
  }

  std::vector<Range> new_bytes() const {
    std::vector<Range> ranges = reclaimed_;
    const Range width{0, geometry().slice_width_bytes()};
    for (int position = 0; position < k_; ++position) {
      const uint64_t base = geometry().volume_offset(slice_, position);
      for (const Range run : update_.changes[position].sectors.runs(width, true)) {
        ranges.push_back({base + run.begin, base + run.end});
      }
    }
    return ranges;
  }

  ShardContext& context_;
  SliceUpdate& update_;
  ReadRetries& retries_;
  const uint64_t slice_;
  const int k_;
  bool is_blank_ = false;      // The slice held no data, and now holds zeros.
  Rows rows_ = 0;              // The rows that get new parity.
  Rows partial_ = 0;           // Those of `rows_` that keep some old data.
  Rows rmw_rows_ = 0;          // Those of `partial_` that use read-modify-write.
  RowsByPosition changed_{};   // The blocks that have new sectors.
  RowsByPosition replaced_{};  // The blocks that are entirely new.
  RowsByPosition to_write_{};
  // Parities that read-modify-write must skip, because their old value is unknown.
  RowsByPosition skipped_parities_{};
  RowsByPosition left_as_they_lie_{};

  std::shared_ptr<const Roster> roster_;
  Permit scratch_;
  std::optional<SliceImage> old_;
  Positions parity_positions_;  // The parity positions that have a member.
  RecycledVector<Buffer> parities_;
  RecycledVector<Telltale> telltales_;
  RecycledVector<NewSums> new_sums_;
  std::vector<Range> reclaimed_;  // Bytes of the volume that are no longer lost.
};

}  // namespace

Task<Errno> update_slice(ShardContext& context, SliceUpdate& update, ReadRetries& retries) {
  if (context.members.has_halted()) co_return EIO;
  Updater updater(context, update, retries);
  co_return co_await updater.run();
}

}  // namespace gfraid
