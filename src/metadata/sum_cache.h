#pragma once

#include <atomic>
#include <bitset>
#include <list>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/brief_mutex.h"
#include "base/range_set.h"
#include "format/sum_table.h"

namespace gfraid {

// Pages of the checksum table in memory, with no I/O. A page takes new sums before it has been
// *loaded*, so a write never waits for one; and a page whose sums are all new needs no loading. It
// evicts only pages that are neither dirty nor pinned, the least recently used first. Thread-safe.
class SumCache {
 public:
  // The heap's bytes for one page.
  static constexpr uint64_t kPageBytes = kBlockBytes + 256;

  enum class Loading {
    none,
    hasty,  // Some holder was not waited for, and may have a newer copy.
    full,
  };

  // Keeps pages in the cache while it lives.
  class Pins {
   public:
    Pins(SumCache& cache, Range pages);
    Pins(const Pins&) = delete;
    ~Pins();

   private:
    SumCache& cache_;
    const Range pages_;
  };

  SumCache(size_t most_pages, uint64_t sums_per_page);

  size_t capacity() const { return buckets_.size() * pages_per_bucket_; }
  size_t dirty_count() const { return dirty_count_; }

  // These two are for consecutive blocks of the volume. get() fails if one's page must be loaded.
  bool get(uint64_t block, std::span<Sum> sums);
  void put(uint64_t block, std::span<const Sum> sums);

  void mark_dirty(uint64_t page);
  // In ascending order.
  std::vector<uint64_t> list_dirty();
  // Forgets all that is not pinned, and keeps nothing from now on.
  void close();

  // The rest are for pinned pages.

  Loading loading_of(uint64_t page);
  // Takes from `found` what is not newer here, and returns the result.
  SumPage load(uint64_t page, const SumPage& found, Loading loading);
  // Of a page that is fully loaded, and then clean.
  SumPage take_for_writing(uint64_t page);

 private:
  struct Page {
    uint64_t index = 0;
    std::array<Sum, kMaxSumsPerPage> sums{};
    std::bitset<kMaxSumsPerPage> is_new;  // Until it is fully loaded.
    Loading loading = Loading::none;
    bool is_dirty = false;
    bool is_idle = false;
    int pins = 0;
  };
  using Pages = std::list<Page>;

  struct alignas(128) Bucket {
    BriefMutex mutex;
    Pages idle;  // The next to be evicted is first.
    Pages busy;
    std::unordered_map<uint64_t, Pages::iterator> by_index;
  };

  Bucket& bucket_of(uint64_t page) { return buckets_[page % buckets_.size()]; }
  bool get_from_page(uint64_t page, uint64_t first, std::span<Sum> sums);
  template <class Change>
  void change(uint64_t page, Change apply);

  const uint64_t sums_per_page_;
  std::vector<Bucket> buckets_;
  const size_t pages_per_bucket_;
  std::atomic<size_t> dirty_count_ = 0;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace gfraid
