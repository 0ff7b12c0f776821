#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

namespace gfraid {

// A set of slices that any thread may query. Slices share counters, so there can be false
// positives, but no false negatives.
class PendingFilter {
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

 private:
  static constexpr size_t kCounters = 16381;  // A prime, so that strided slices spread evenly.
  std::array<Counter, kCounters> counters_{};
};

}  // namespace gfraid
