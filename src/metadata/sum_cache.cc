#include "metadata/sum_cache.h"

#include <algorithm>
#include <mutex>

#include "base/check.h"

namespace gfraid {
namespace {

// Enough that the shards seldom meet at a lock, and few enough that each has room to choose.
constexpr size_t kMostBuckets = 61;
constexpr size_t kLeastPagesPerBucket = 64;

}  // namespace

// Makes the page if it is not there, and afterwards files it by its new state.
template <class Change>
void SumCache::change(uint64_t page, Change apply) {
  Bucket& bucket = bucket_of(page);
  const std::lock_guard lock(bucket.mutex);
  const auto [entry, is_new] = bucket.by_index.try_emplace(page);
  if (is_new) entry->second = bucket.busy.insert(bucket.busy.end(), Page{page});
  const Pages::iterator it = entry->second;

  const bool was_dirty = it->is_dirty;
  apply(*it);
  it->is_dirty &= !is_closed_;
  if (it->is_dirty && !was_dirty) ++dirty_count_;
  if (was_dirty && !it->is_dirty) --dirty_count_;

  Pages& from = it->is_idle ? bucket.idle : bucket.busy;
  it->is_idle = it->pins == 0 && !it->is_dirty;
  Pages& to = it->is_idle ? bucket.idle : bucket.busy;
  to.splice(to.end(), from, it);
  while (!bucket.idle.empty() && (is_closed_ || bucket.by_index.size() > pages_per_bucket_)) {
    bucket.by_index.erase(bucket.idle.front().index);
    bucket.idle.pop_front();
  }
}

SumCache::Pins::Pins(SumCache& cache, Range pages) : cache_(cache), pages_(pages) {
  for (uint64_t i = pages.begin; i < pages.end; ++i) {
    cache.change(i, [](Page& page) { ++page.pins; });
  }
}

SumCache::Pins::~Pins() {
  for (uint64_t i = pages_.begin; i < pages_.end; ++i) {
    cache_.change(i, [](Page& page) { --page.pins; });
  }
}

SumCache::SumCache(size_t most_pages, uint64_t sums_per_page)
    : sums_per_page_(sums_per_page),
      buckets_(std::clamp<size_t>(most_pages / kLeastPagesPerBucket, 1, kMostBuckets)),
      pages_per_bucket_(std::max<size_t>(most_pages / buckets_.size(), 1)) {}

bool SumCache::get(uint64_t block, std::span<Sum> sums) {
  while (!sums.empty()) {
    const uint64_t first = block % sums_per_page_;
    const size_t count = std::min(sums.size(), sums_per_page_ - first);
    if (!get_from_page(block / sums_per_page_, first, sums.first(count))) return false;
    block += count;
    sums = sums.subspan(count);
  }
  return true;
}

bool SumCache::get_from_page(uint64_t page, uint64_t first, std::span<Sum> sums) {
  Bucket& bucket = bucket_of(page);
  const std::lock_guard lock(bucket.mutex);
  const auto entry = bucket.by_index.find(page);
  if (entry == bucket.by_index.end()) return false;
  const Pages::iterator it = entry->second;
  for (size_t i = 0; i < sums.size() && it->loading == Loading::none; ++i) {
    if (!it->is_new[first + i]) return false;
  }
  std::copy_n(&it->sums[first], sums.size(), sums.begin());
  if (it->is_idle) bucket.idle.splice(bucket.idle.end(), bucket.idle, it);
  return true;
}

void SumCache::put(uint64_t block, std::span<const Sum> sums) {
  while (!sums.empty()) {
    const uint64_t first = block % sums_per_page_;
    const size_t count = std::min(sums.size(), sums_per_page_ - first);
    change(block / sums_per_page_, [&](Page& page) {
      std::copy_n(sums.begin(), count, &page.sums[first]);
      page.is_dirty = true;
      if (page.loading == Loading::full) return;
      page.is_new |= ~decltype(page.is_new)() >> (kMaxSumsPerPage - count) << first;
      if (page.is_new.count() == sums_per_page_) page.loading = Loading::full;
    });
    block += count;
    sums = sums.subspan(count);
  }
}

void SumCache::mark_dirty(uint64_t page) {
  change(page, [](Page& cached) { cached.is_dirty = true; });
}

std::vector<uint64_t> SumCache::list_dirty() {
  std::vector<uint64_t> dirty;
  for (Bucket& bucket : buckets_) {
    const std::lock_guard lock(bucket.mutex);
    for (const Page& page : bucket.busy) {
      if (page.is_dirty) dirty.push_back(page.index);
    }
  }
  std::ranges::sort(dirty);
  return dirty;
}

// A change evicts all that is idle in its bucket, and the first pages lie in one bucket each.
void SumCache::close() {
  is_closed_ = true;
  for (const uint64_t page : list_dirty()) change(page, [](Page& /*page*/) {});
  for (uint64_t page = 0; page < buckets_.size(); ++page) change(page, [](Page& /*page*/) {});
}

SumCache::Loading SumCache::loading_of(uint64_t page) {
  Bucket& bucket = bucket_of(page);
  const std::lock_guard lock(bucket.mutex);
  return bucket.by_index.at(page)->loading;
}

SumPage SumCache::load(uint64_t page, const SumPage& found, Loading loading) {
  SumPage result;
  change(page, [&](Page& cached) {
    GFRAID_CHECK(cached.pins > 0);
    for (size_t i = 0; i < sums_per_page_ && cached.loading < loading; ++i) {
      if (!cached.is_new[i]) cached.sums[i] = found.sums[i];
    }
    cached.loading = std::max(cached.loading, loading);
    result.sums = cached.sums;
  });
  return result;
}

SumPage SumCache::take_for_writing(uint64_t page) {
  SumPage result;
  change(page, [&](Page& cached) {
    GFRAID_CHECK(cached.pins > 0 && cached.loading == Loading::full);
    cached.is_dirty = false;
    result.sums = cached.sums;
  });
  return result;
}

}  // namespace gfraid
