// Where coroutines run, and what time it is there. The daemon's executors are Reactors; the
// simulator has its own.
#pragma once

#include <chrono>
#include <coroutine>
#include <exception>
#include <map>
#include <optional>

#include "base/check.h"
#include "base/task.h"

// Asserts that the caller runs on `executor`, for state that belongs to one executor. The check
// works in the simulator too, although all its executors share one thread.
#define GFRAID_CHECK_ON(executor) GFRAID_CHECK((executor).is_current())

namespace gfraid {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

// Runs one coroutine at a time.
class Executor {
 public:
  class Timer {
   public:
    virtual void expired() = 0;

   protected:
    ~Timer() = default;
  };
  using Timers = std::multimap<Instant, Timer*, std::less<>,
                               RecyclingAllocator<std::pair<const Instant, Timer*>>>;
  using TimerId = Timers::iterator;

  virtual ~Executor() = default;

  // The executor that is running the caller.
  static Executor& current();
  bool is_current() const;

  // Schedules `coroutine` to resume on this executor. The one method that any thread may call.
  virtual void post(std::coroutine_handle<> coroutine) = 0;
  virtual Instant now() const = 0;

  TimerId start_timer(Instant when, Timer& timer) {
    GFRAID_CHECK_ON(*this);
    return timers_.emplace_hint(timers_.end(), when, &timer);
  }
  // The timer must not have expired.
  void cancel_timer(TimerId id) {
    GFRAID_CHECK_ON(*this);
    timers_.erase(id);
  }

 protected:
  void make_current();
  std::optional<Instant> next_timer() const;
  void expire_timers();

 private:
  Timers timers_;
};

namespace detail {

struct MoveTo : std::suspend_always {
  explicit MoveTo(Executor& destination) : target(&destination) {}
  void await_suspend(std::coroutine_handle<> self) const { target->post(self); }
  Executor* target;
};

template <class T>
Task<> capture(Task<T> task, TaskResult<T>& result, std::exception_ptr& exception) {
  try {
    if constexpr (std::is_void_v<T>) {
      co_await task;
    } else {
      result.return_value(co_await task);
    }
  } catch (...) {
    exception = std::current_exception();
  }
}

template <class T>
Task<T> visit(Executor& away, Task<T> task) {
  Executor& home = Executor::current();
  TaskResult<T> result;
  std::exception_ptr exception;
  co_await MoveTo(away);
  co_await capture(std::move(task), result, exception);
  co_await MoveTo(home);
  if (exception) std::rethrow_exception(exception);
  co_return result.take();
}

}  // namespace detail

// Lets everything else that is ready on this executor run first.
inline detail::MoveTo yield() { return detail::MoveTo(Executor::current()); }

// Runs `task` on `executor`, and brings its result back to the caller's.
template <class T>
Task<T> on(Executor& executor, Task<T> task) {
  if (&executor == &Executor::current()) return task;
  return detail::visit(executor, std::move(task));
}

}  // namespace gfraid
