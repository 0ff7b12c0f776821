// Task<T>: a coroutine that starts when it is awaited.
//
// A task always ends on the executor on which it began. Its reference parameters must outlive it,
// which they do if it is awaited where it is made. A coroutine is never a capturing lambda.
//
// g++ 12 miscompiles some temporaries inside a co_await expression: give lambdas, braced aggregates
// and the arms of ?:, && and || a statement of their own.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "base/recycled.h"

namespace gfraid {
namespace detail {

template <class T>
struct TaskResult {
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() { return std::move(*value); }
  std::optional<T> value;
};

template <>
struct TaskResult<void> {
  void return_void() {}
  void take() {}
};

// A coroutine that starts at once and frees itself. An exception that reaches it is a bug.
struct Detached {
  struct promise_type : Recycled {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

}  // namespace detail

template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct ResumeCaller : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle self) noexcept {
      self.promise().finished = true;
      return self.promise().caller;
    }
  };

  struct promise_type : detail::TaskResult<T>, Recycled {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { exception = std::current_exception(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    std::exception_ptr exception;
    bool finished = false;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const noexcept { return false; }

  // A task that never suspends returns here like a function, so a long loop over such tasks does
  // not rely on tail calls to keep the stack flat.
  bool await_suspend(std::coroutine_handle<> caller) {
    handle_.resume();
    if (handle_.promise().finished) return false;
    handle_.promise().caller = caller;
    return true;
  }

  T await_resume() {
    if (handle_.promise().exception) std::rethrow_exception(handle_.promise().exception);
    return handle_.promise().take();
  }

 private:
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

template <class T>
Task<> ignoring_result(Task<T> task) {
  co_await task;
}

}  // namespace gfraid
