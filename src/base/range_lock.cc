#include "base/range_lock.h"

#include <algorithm>
#include <mutex>

namespace gfraid {

bool RangeLock::Claim::conflicts_with(const Claim& other) const {
  if (mode == Mode::shared && other.mode == Mode::shared) return false;
  return std::ranges::any_of(ranges, [&other](Range ours) {
    return std::ranges::any_of(other.ranges,
                               [ours](Range theirs) { return ours.overlaps(theirs); });
  });
}

bool RangeLock::Waiter::await_suspend(std::coroutine_handle<> self) {
  const std::lock_guard lock(lock_.mutex_);
  claim_ = &lock_.claims_.emplace_back(std::move(wanted_));
  if (!lock_.must_wait(*claim_)) return false;
  claim_->executor = &Executor::current();
  claim_->sleeper = self;
  return true;
}

RangeLock::Hold RangeLock::try_acquire(Range range) {
  Claim claim{{range}, Mode::exclusive};
  const std::lock_guard lock(mutex_);
  return {must_wait(claim) ? nullptr : &claims_.emplace_back(std::move(claim)), {this}};
}

bool RangeLock::must_wait(const Claim& claim) const {
  for (const Claim& earlier : claims_) {
    if (&earlier == &claim) break;
    if (earlier.conflicts_with(claim)) return true;
  }
  return false;
}

void RangeLock::release(const Claim& claim) {
  const std::lock_guard lock(mutex_);
  const auto place = std::ranges::find(claims_, &claim, [](const Claim& one) { return &one; });
  const Claim released = std::move(*place);
  for (auto later = claims_.erase(place); later != claims_.end(); ++later) {
    if (!later->sleeper || !later->conflicts_with(released) || must_wait(*later)) continue;
    later->executor->post(std::exchange(later->sleeper, nullptr));
  }
}

}  // namespace gfraid
