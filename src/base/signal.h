// Waiting, among the coroutines of one executor.
#pragma once

#include <coroutine>
#include <cstddef>
#include <optional>
#include <vector>

#include "base/check.h"
#include "base/executor.h"
#include "base/task.h"

namespace gfraid {

// A condition variable: `while (!ready) co_await signal.wait();`.
class Signal {
 public:
  class Waiter final : public std::suspend_always, private Executor::Timer {
   public:
    Waiter(Signal& signal, std::optional<Duration> timeout) : signal_(signal), timeout_(timeout) {}
    void await_suspend(std::coroutine_handle<> self);
    // False if the time ran out.
    bool await_resume() const { return notified_; }

   private:
    friend Signal;
    void expired() override;

    Signal& signal_;
    std::optional<Duration> timeout_;
    Executor::TimerId timer_;
    std::coroutine_handle<> coroutine_;
    bool notified_ = false;
  };

  Waiter wait() { return {*this, std::nullopt}; }
  Waiter wait_for(Duration timeout) { return {*this, timeout}; }

  // The waiters resume after the caller next suspends.
  void notify_all();

 private:
  RecycledVector<Waiter*> waiters_;
  Executor* executor_ = nullptr;  // The one that the waiters run on.
};

Task<> sleep_for(Duration duration);

// Tasks that run side by side. It must be joined before it is destroyed, and its tasks must not
// throw.
class TaskGroup {
 public:
  TaskGroup() = default;
  TaskGroup(const TaskGroup&) = delete;
  ~TaskGroup() { GFRAID_CHECK(running_ == 0); }

  // Runs `task` up to its first suspension, and from then on in the background.
  void spawn(Task<> task);
  // Likewise, and stores its result.
  template <class T>
  void spawn(Task<T> task, T& result) {
    spawn(store(std::move(task), result));
  }

  Task<> join();
  size_t running() const { return running_; }

 private:
  template <class T>
  static Task<> store(Task<T> task, T& result) {
    result = co_await task;
  }
  detail::Detached run(Task<> task);

  size_t running_ = 0;
  Executor* executor_ = nullptr;  // Of the tasks that are running.
  Signal idle_;
};

}  // namespace gfraid
