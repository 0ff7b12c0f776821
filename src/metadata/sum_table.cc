#include "metadata/sum_table.h"

#include <algorithm>
#include <deque>
#include <mutex>

namespace gfraid {
namespace {

// Pages move in batches of so many blocks, with every copy counted. A spinning disk then makes one
// trip to its share for some GiB of the volume. With no seek to save, so long a batch would only
// hold up its executor.
constexpr uint64_t kBlocksInABatch = 128;
constexpr uint64_t kBlocksInASpinningBatch = 2048;
// A client's stream loads more pages with each miss, up to a batch.
constexpr uint64_t kReadAheadGrowth = 32;
// The requests of a stream do not come quite in order.
constexpr uint64_t kStreamSlackPages = 4;
constexpr uint64_t kSlicesInAFillStep = 256;

using Loading = SumCache::Loading;

}  // namespace

SumTable::SumTable(const Label& label, std::shared_ptr<Disk> device, size_t cache_pages,
                   const MemberSet& members, const SpaceMap& space, Coverage& coverage,
                   Ledger& ledger, Flusher& flusher, Host& host)
    : layout_(label.sums),
      members_(members),
      space_(space),
      coverage_(coverage),
      ledger_(ledger),
      flusher_(flusher),
      host_(host),
      cache_(cache_pages, layout_.sums_per_page),
      shares_(label, std::move(device), members, ledger, flusher, host) {}

// The new stamp comes before any page, so that a copy of the array cannot share a table unnoticed.
Task<Errno> SumTable::open() {
  if (ledger_.is_read_only()) return attach_shares();
  if (!shares_.is_present()) shares_.report_absence();
  return save_and_stamp();
}

Task<> SumTable::close() {
  const Permit turn = co_await writing_.acquire();
  is_closed_ = true;
  shares_.close();
  cache_.close();
}

// What a renewed share has lost is made good by the pass that closes the gaps.
Task<Errno> SumTable::attach_shares() {
  const bool was_renewed = co_await shares_.attach(coverage_.stamp(), coverage_.has_gaps());
  const uint64_t step = slices_per_zone(placement().geometry());
  for (uint64_t slice = 0; was_renewed && slice < space_.slices(); slice += step) {
    const Range zone{slice, std::min(slice + step, space_.slices())};
    if (space_.has_any(Space::used, zone)) coverage_.open_gap(zone);
  }
  Task<Errno> recording = coverage_.has_new_gaps() ? ledger_.commit() : ledger_.commit_failures();
  co_return co_await recording;
}

Range SumTable::pages_of(Range volume_bytes) const {
  const uint64_t page_bytes = uint64_t{layout_.sums_per_page} * kBlockBytes;
  return {volume_bytes.begin / page_bytes, divide_up(volume_bytes.end, page_bytes)};
}

Range SumTable::pages_of_slice(uint64_t slice) const {
  const Placement now = placement();
  const Geometry& geometry = now.geometry_of(slice);
  const uint64_t last = geometry.volume_offset(slice, geometry.data_members - 1);
  const uint64_t end = std::min(last + geometry.slice_width_bytes(), now.size_bytes());
  return pages_of({std::min(geometry.volume_offset(slice, 0), end), end});
}

bool SumTable::try_get(uint64_t volume_offset, std::span<Sum> sums) {
  if (!cache_.get(volume_offset / kBlockBytes, sums)) return false;
  for (size_t i = 0; i < sums.size() && !changed_in_memory_.empty(); ++i) {
    const uint64_t at = volume_offset + i * kBlockBytes;
    if (changed_in_memory_.intersects({at, at + kBlockBytes})) sums[i] = kUnknownSum;
  }
  return true;
}

Task<> SumTable::get(uint64_t volume_offset, std::span<Sum> sums, Priority priority) {
  const Range pages = pages_of({volume_offset, volume_offset + sums.size() * kBlockBytes});
  const SumCache::Pins pins(cache_, pages);
  co_await load(with_read_ahead(pages, priority), priority, Loading::hasty);
  GFRAID_CHECK(try_get(volume_offset, sums));
}

bool SumTable::try_get_slice(uint64_t slice, std::span<Sum> sums) {
  const Placement now = placement();
  const Geometry& geometry = now.geometry_of(slice);
  if (geometry.slices_per_stripe() == 1 && !now.has_two_geometries()) {
    return try_get(geometry.volume_offset(slice, 0), sums);
  }
  const size_t rows = geometry.rows_per_slice();
  for (int position = 0; position < geometry.data_members; ++position) {
    const std::span<Sum> part = sums.subspan(position * rows, rows);
    const std::optional<uint64_t> offset = now.volume_offset(slice, position);
    if (!offset) std::ranges::fill(part, kUnknownSum);
    if (offset && !try_get(*offset, part)) return false;
  }
  return true;
}

Task<> SumTable::get_slice(uint64_t slice, std::span<Sum> sums, Priority priority) {
  if (try_get_slice(slice, sums)) co_return;
  const Range pages = pages_of_slice(slice);
  const SumCache::Pins pins(cache_, pages);
  co_await load(with_read_ahead(pages, priority), priority, Loading::hasty);
  GFRAID_CHECK(try_get_slice(slice, sums));
}

Task<> SumTable::confirm_slice(uint64_t slice, std::span<Sum> sums, Priority priority) {
  const Range pages = pages_of_slice(slice);
  const SumCache::Pins pins(cache_, pages);
  co_await load(pages, priority, Loading::full);
  GFRAID_CHECK(try_get_slice(slice, sums));
}

Task<> SumTable::check_copies(uint64_t slice) {
  return load(pages_of_slice(slice), Priority::background, Loading::full);
}

uint64_t SumTable::pages_in_a_batch() const {
  return (shares_.is_rotational() ? kBlocksInASpinningBatch : kBlocksInABatch) / layout_.copies;
}

// Background work goes through the volume in order, though it leaps over unused space.
Range SumTable::with_read_ahead(Range pages, Priority priority) {
  const uint64_t most = std::min(pages_in_a_batch(), cache_.capacity() / 4);
  const uint64_t end = layout_.pages(placement().size_bytes());
  const auto end_after = [&](uint64_t ahead) {
    ahead = priority == Priority::background ? most : std::min(ahead, most);
    return std::clamp(pages.begin + ahead, pages.end, end);
  };
  const std::lock_guard lock(streams_mutex_);
  for (Range& stream : streams_) {
    if (stream.size() == 0 || pages.end <= stream.begin) continue;
    if (pages.end <= stream.end) return pages;
    if (pages.begin >= stream.end + kStreamSlackPages) continue;
    stream = {std::min(pages.begin, stream.end), end_after(stream.size() * kReadAheadGrowth)};
    return stream;
  }
  pages.end = end_after(0);
  streams_[next_stream_++ % streams_.size()] = pages;
  return pages;
}

// The pins keep a page that is written meanwhile from being evicted, and then loaded as it was.
Task<> SumTable::load(Range pages, Priority priority, Loading least) {
  const SumCache::Pins pins(cache_, pages);
  const auto trim = [&] {
    while (pages.size() > 0 && cache_.loading_of(pages.begin) >= least) ++pages.begin;
    while (pages.size() > 0 && cache_.loading_of(pages.end - 1) >= least) --pages.end;
    return pages.size() > 0;
  };
  if (!trim()) co_return;
  // A load that may wait for a sick member holds up no other that need not.
  RangeLock& lock = least == Loading::full ? loading_fully_ : loading_;
  const RangeLock::Hold hold = co_await lock.acquire(pages, RangeLock::Mode::exclusive);
  if (!trim()) co_return;
  std::vector<SumShares::Found> found(pages.size());
  co_await shares_.read(pages, found, priority, least == Loading::hasty);
  bool is_enough = true;
  for (uint64_t i = 0; i < found.size(); ++i) is_enough &= take(pages.begin + i, found[i]);
  if (!is_enough) co_await load(pages, priority, Loading::full);
}

// Returns false, and takes nothing, if only a holder that was not waited for can have the page.
bool SumTable::take(uint64_t page, const SumShares::Found& found) {
  if (cache_.loading_of(page) == Loading::full) return true;
  const Range slices = slices_of_page(page);
  const bool may_be_lost = found.copies == 0 && space_.has_any(Space::used, slices);
  if (found.is_hasty && may_be_lost && !coverage_.is_gap(slices)) return false;

  const SumPage merged =
      cache_.load(page, found.newest, found.is_hasty ? Loading::hasty : Loading::full);
  bool needs_mending = found.copies > 0 && found.copies < found.heard;
  if (may_be_lost && lacks_used_sums(page, merged)) needs_mending = coverage_.open_gap(slices);
  if (needs_mending && !ledger_.is_read_only()) cache_.mark_dirty(page);
  return true;
}

Range SumTable::slices_of_page(uint64_t page) const {
  const uint64_t page_bytes = uint64_t{layout_.sums_per_page} * kBlockBytes;
  const Placement now = placement();
  return now.slices_around(
      {page * page_bytes, std::min((page + 1) * page_bytes, now.size_bytes())});
}

bool SumTable::lacks_used_sums(uint64_t index, const SumPage& page) const {
  const Placement now = placement();
  for (uint64_t i = 0; i < layout_.sums_per_page; ++i) {
    const uint64_t at = (index * layout_.sums_per_page + i) * kBlockBytes;
    if (at >= now.size_bytes()) break;
    if (page.sums[i] == kUnknownSum && space_.is_used(now.locate(at).slice)) return true;
  }
  return false;
}

// Writers wait only if the background has fallen behind.
Task<> SumTable::make_room() {
  if (has_room()) co_return;
  if (writing_in_background_.is_unused()) co_await on(ledger_.home(), start_writing());
  const auto is_full = [this] { return cache_.dirty_count() > cache_.capacity() * 3 / 4; };
  while (is_full()) {
    const Permit turn = co_await writing_.acquire();
    if (is_full()) co_await write_ahead();
  }
}

Task<> SumTable::start_writing() {
  if (std::optional<Permit> only_one = writing_in_background_.try_acquire()) {
    background_.spawn(write_in_background(std::move(*only_one)));
  }
  co_return;
}

Task<> SumTable::write_in_background(Permit /*only_one*/) {
  const Permit turn = co_await writing_.acquire();
  if (!has_room()) co_await write_ahead();
}

// Such pages are durable only after the next save.
Task<> SumTable::write_ahead() {
  needs_stamp_ = true;
  co_await write_dirty_pages();
}

void SumTable::put(uint64_t volume_offset, std::span<const Sum> sums) {
  if (ledger_.is_read_only()) {
    return changed_in_memory_.insert({volume_offset, volume_offset + sums.size() * kBlockBytes});
  }
  if (shares_.is_present()) cache_.put(volume_offset / kBlockBytes, sums);
  if (!needs_stamp_) needs_stamp_ = true;
}

void SumTable::put_all(Range slices, Sum sum) {
  const std::vector<Sum> sums(kMaxSumsPerPage, sum);
  for (const Range bytes : placement().volume_bytes_of(slices).ranges()) {
    for (uint64_t at = bytes.begin; at < bytes.end; at += sums.size() * kBlockBytes) {
      put(at, std::span(sums).first(std::min(sums.size(), (bytes.end - at) / kBlockBytes)));
    }
  }
}

Task<> SumTable::fill(Range slices, Sum sum) {
  for (; slices.begin < slices.end; slices.begin += kSlicesInAFillStep) {
    co_await make_room();
    put_all({slices.begin, std::min(slices.begin + kSlicesInAFillStep, slices.end)}, sum);
  }
}

void SumTable::give_to_lagging_members(uint64_t slice) {
  const Range pages = pages_of_slice(slice);
  for (uint64_t page = pages.begin; page < pages.end; ++page) {
    if (shares_.has_lagging_holder(page)) cache_.mark_dirty(page);
  }
}

Task<Errno> SumTable::save_and_stamp() {
  needs_stamp_ = true;
  return save();
}

// A table elsewhere that is missing, or has failed with its header written, is left with a lower
// stamp than the label's.
Task<Errno> SumTable::save() {
  const Permit turn = co_await writing_.acquire();
  const bool is_changed = needs_stamp_.exchange(false) || cache_.dirty_count() > 0;
  if (is_closed_ || !is_changed) co_return co_await ledger_.commit_failures();
  Errno error = co_await write_dirty_pages();
  const TableVersion stamp = next_version();
  if (error == 0 && copy_) error = co_await copy_->stamp(stamp);
  if (error == 0) error = co_await shares_.stamp(stamp);
  if (error == 0) coverage_.set_stamp(shares_.is_present() ? stamp : next_version());
  co_return error;
}

TableVersion SumTable::next_version() { return {ledger_.committed()->generation, ++writes_}; }

// Once the array has halted every batch fails, and its pages are only dropped.
Task<Errno> SumTable::write_dirty_pages() {
  if (is_closed_) co_return 0;
  Errno error = co_await attach_shares();
  const std::vector<uint64_t> dirty = cache_.list_dirty();
  const size_t step = pages_in_a_batch();
  for (size_t first = 0; first < dirty.size(); first += step) {
    RangeSet batch;
    for (size_t i = first; i < std::min(first + step, dirty.size()); ++i) {
      batch.insert({dirty[i], dirty[i] + 1});
    }
    const std::vector<Range> ranges = batch.ranges();
    error = co_await write_batch(ranges);
  }
  co_return error;
}

// A gap is on record before the page that has it looks intact again.
Task<Errno> SumTable::write_batch(std::span<const Range> batch) {
  std::deque<SumCache::Pins> pins;
  TaskGroup group;
  for (const Range pages : batch) {
    pins.emplace_back(cache_, pages);
    group.spawn(load(pages, Priority::write_back, Loading::full));
  }
  co_await group.join();
  Task<Errno> recording = coverage_.has_new_gaps() ? ledger_.commit() : ledger_.commit_failures();
  const Errno error = co_await recording;
  for (const Range pages : batch) group.spawn(write(pages, error == 0));
  co_await group.join();
  co_return error;
}

Task<> SumTable::write(Range pages, bool is_wanted) {
  const TableVersion version = next_version();
  std::vector<SumPage> contents;
  contents.reserve(pages.size());
  for (uint64_t page = pages.begin; page < pages.end; ++page) {
    contents.emplace_back(cache_.take_for_writing(page)).version = version;
  }
  if (is_wanted) co_await shares_.write(pages.begin, contents);
  if (is_wanted && copy_) co_await copy_->write(pages.begin, contents);
}

Task<> SumTable::make_room_for_volume(uint64_t volume_bytes) {
  const Permit turn = co_await writing_.acquire();
  co_await shares_.extend(volume_bytes);
}

Task<> SumTable::begin_copy(const Label& moved) {
  GFRAID_CHECK(moved.sums.sums_per_page == layout_.sums_per_page);
  const Permit turn = co_await writing_.acquire();
  co_await copy_.emplace(moved, nullptr, members_, ledger_, flusher_, host_).attach({}, false);
}

Task<uint64_t> SumTable::copy_from(uint64_t page) {
  const uint64_t most = std::clamp<uint64_t>(cache_.capacity() / 4, 1, pages_in_a_batch());
  const uint64_t end = std::min(page + most, layout_.pages(placement().size_bytes()));
  co_await yield();
  const Permit turn = co_await writing_.acquire();
  for (; page < end; ++page) {
    if (space_.has_any(Space::used, slices_of_page(page))) cache_.mark_dirty(page);
  }
  co_await write_ahead();
  co_return end;
}

Task<> SumTable::end_copy() {
  const Permit turn = co_await writing_.acquire();
  copy_.reset();
}

}  // namespace gfraid
