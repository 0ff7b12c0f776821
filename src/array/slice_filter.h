#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

namespace gfraid {

// A set of slices that any thread may use. Slices share counters, so there can be false positives,
// but no false negatives.
class SliceFilter {
  using Counter = std::atomic<uint32_t>;
  struct Decrement {
    void operator()(Counter* counter) const { --*counter; }
  };

 public:
  // Keeps a slice in the set until it is destroyed.
  using Mark = std::unique_ptr<Counter, Decrement>;

  Mark add(uint64_t slice) {
    Counter& counter = counters_[slice % kCounters];
    ++counter;
    return Mark(&counter);
  }

  bool may_contain(uint64_t slice) const { return counters_[slice % kCounters] != 0; }

  // Claims a slice that is not in the set, unless another has. That does not keep it from being
  // added, so whoever adds it must then ask is_claimed().
  bool try_claim(uint64_t slice) {
    uint32_t unused = 0;
    return counters_[slice % kCounters].compare_exchange_strong(unused, kClaim);
  }
  bool is_claimed(uint64_t slice) const { return counters_[slice % kCounters] >= kClaim; }
  // Returns whether the slice may have been added meanwhile.
  bool end_claim(uint64_t slice) { return (counters_[slice % kCounters] -= kClaim) != 0; }

 private:
  static constexpr size_t kCounters = 16381;  // A prime, so that strided slices spread evenly.
  static constexpr uint32_t kClaim = uint32_t{1} << 31;

  std::array<Counter, kCounters> counters_{};
};

}  // namespace gfraid
