#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

namespace gfraid {

// A set of slices that any thread may ask about. Slices share counters, so it can err, but only
// towards "yes".
class PendingFilter {
  using Counter = std::atomic<uint32_t>;
  struct Decrement {
    void operator()(Counter* counter) const { --*counter; }
  };

 public:
  // Its slice is in the set for as long as it lives.
  using Mark = std::unique_ptr<Counter, Decrement>;

  Mark add(uint64_t slice) {
    Counter& counter = counters_[slice % kCounters];
    ++counter;
    return Mark(&counter);
  }

  bool may_contain(uint64_t slice) const { return counters_[slice % kCounters] != 0; }

 private:
  static constexpr size_t kCounters = 16381;  // A prime, so no stride of slices crowds a few.
  std::array<Counter, kCounters> counters_{};
};

}  // namespace gfraid
