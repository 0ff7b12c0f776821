#pragma once

#include <coroutine>
#include <list>
#include <memory>
#include <span>

#include "base/brief_mutex.h"
#include "base/executor.h"
#include "base/range_set.h"
#include "base/recycled.h"

namespace gfraid {

// A first-come, first-served lock on ranges of integers, which executors may share. A caller takes
// all the ranges that it needs at once, which rules out deadlock.
class RangeLock {
 public:
  enum class Mode { shared, exclusive };

 private:
  struct Claim {
    RecycledVector<Range> ranges;
    Mode mode;
    Executor* executor = nullptr;
    std::coroutine_handle<> sleeper;

    bool conflicts_with(const Claim& other) const;
  };

  struct Release {
    RangeLock* lock;
    void operator()(Claim* claim) const { lock->release(*claim); }
  };

 public:
  using Hold = std::unique_ptr<Claim, Release>;

  class Waiter : public std::suspend_always {
   public:
    Waiter(RangeLock& lock, std::span<const Range> ranges, Mode mode)
        : lock_(lock), wanted_{{ranges.begin(), ranges.end()}, mode} {}

    bool await_suspend(std::coroutine_handle<> self);
    Hold await_resume() const { return {claim_, {&lock_}}; }

   private:
    RangeLock& lock_;
    Claim wanted_;
    Claim* claim_ = nullptr;
  };

  Waiter acquire(std::span<const Range> ranges, Mode mode) { return {*this, ranges, mode}; }
  Waiter acquire(Range range, Mode mode) { return {*this, {&range, 1}, mode}; }
  // Exclusively. Null if that would wait.
  Hold try_acquire(Range range);

 private:
  bool must_wait(const Claim& claim) const;
  void release(const Claim& claim);

  BriefMutex mutex_;
  RecycledList<Claim> claims_;  // Held and waiting, the oldest first.
};

}  // namespace gfraid
