#pragma once

#include <coroutine>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "base/brief_mutex.h"
#include "base/executor.h"

namespace gfraid {

class Semaphore;

// Units of a semaphore, given back on destruction.
class [[nodiscard]] Permit {
 public:
  Permit() = default;
  Permit(Semaphore& semaphore, size_t units) : semaphore_(&semaphore), units_(units) {}
  Permit(Permit&& other) noexcept
      : semaphore_(other.semaphore_), units_(std::exchange(other.units_, 0)) {}
  Permit& operator=(Permit other) noexcept {
    std::swap(semaphore_, other.semaphore_);
    std::swap(units_, other.units_);
    return *this;
  }
  ~Permit() { shrink_to(0); }

  size_t units() const { return units_; }
  // Takes over the units of another permit of the same semaphore.
  void absorb(Permit other) {
    if (other.units_ > 0) semaphore_ = other.semaphore_;
    units_ += std::exchange(other.units_, 0);
  }
  // Gives back all but `units`.
  void shrink_to(size_t units);

 private:
  Semaphore* semaphore_ = nullptr;
  size_t units_ = 0;
};

// A first-come, first-served counting semaphore, which executors may share. With one unit it is a
// mutex: `Permit lock = co_await mutex.acquire();`.
class Semaphore {
 public:
  class Waiter {
   public:
    Waiter(Semaphore& semaphore, size_t units) : semaphore_(semaphore), units_(units) {}
    bool await_ready() const { return false; }
    bool await_suspend(std::coroutine_handle<> self);
    Permit await_resume() { return {semaphore_, units_}; }

   private:
    friend Semaphore;
    Semaphore& semaphore_;
    size_t units_;
    Executor* executor_ = nullptr;
    std::coroutine_handle<> coroutine_;
  };

  explicit Semaphore(size_t units = 1) : capacity_(units), available_(units) {}

  // `units` must not exceed the capacity.
  Waiter acquire(size_t units = 1) { return {*this, units}; }
  // Nothing if that would wait.
  std::optional<Permit> try_acquire(size_t units = 1);
  size_t capacity() const { return capacity_; }
  bool is_unused() const;

 private:
  friend Permit;
  void release(size_t units);

  const size_t capacity_;
  mutable BriefMutex mutex_;
  size_t available_;
  std::deque<Waiter*> waiters_;
};

// Acquires from `usual` if that needs no waiting. Otherwise waits for `reserve`, or for `usual` if
// `units` exceeds the reserve's capacity.
Task<Permit> acquire_either(Semaphore& usual, Semaphore& reserve, size_t units);

inline void Permit::shrink_to(size_t units) {
  if (units_ > units) semaphore_->release(std::exchange(units_, units) - units);
}

}  // namespace gfraid
