// State that every thread uses for every request. Each thread has a copy in cache lines of its own,
// so that more threads do not slow each other down.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace gfraid {

inline constexpr size_t kStripes = 16;

// The caller's, below kStripes. Threads share one if there are more threads than stripes.
inline size_t own_stripe() {
  static std::atomic<size_t> threads = 0;
  thread_local const size_t stripe = threads++ % kStripes;
  return stripe;
}

// T must be thread-safe.
template <class T>
class Striped {
 public:
  T& own() { return stripes_[own_stripe()].value; }

  template <class Visitor>
  void for_each(Visitor visit) {
    for (Stripe& stripe : stripes_) visit(stripe.value);
  }

 private:
  struct alignas(128) Stripe {
    T value{};
  };
  std::array<Stripe, kStripes> stripes_;
};

class StripedCount {
 public:
  void add(uint64_t amount) { counts_.own().fetch_add(amount, std::memory_order_relaxed); }

  uint64_t total() const {
    uint64_t sum = 0;
    counts_.for_each([&sum](const std::atomic<uint64_t>& count) { sum += count; });
    return sum;
  }

 private:
  mutable Striped<std::atomic<uint64_t>> counts_;
};

}  // namespace gfraid
