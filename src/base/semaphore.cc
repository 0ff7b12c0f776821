#include "base/semaphore.h"

#include "base/check.h"

namespace gfraid {

bool Semaphore::Waiter::await_suspend(std::coroutine_handle<> self) {
  GFRAID_CHECK(units_ <= semaphore_.capacity_);
  const std::lock_guard lock(semaphore_.mutex_);
  if (semaphore_.waiters_.empty() && units_ <= semaphore_.available_) {
    semaphore_.available_ -= units_;
    return false;
  }
  executor_ = &Executor::current();
  coroutine_ = self;
  semaphore_.waiters_.push_back(this);
  return true;
}

std::optional<Permit> Semaphore::try_acquire(size_t units) {
  const std::lock_guard lock(mutex_);
  if (!waiters_.empty() || units > available_) return std::nullopt;
  available_ -= units;
  return Permit(*this, units);
}

bool Semaphore::is_unused() const {
  const std::lock_guard lock(mutex_);
  return available_ == capacity_;
}

Task<Permit> acquire_either(Semaphore& usual, Semaphore& reserve, size_t units) {
  if (std::optional<Permit> permit = usual.try_acquire(units)) co_return std::move(*permit);
  Semaphore& source = reserve.capacity() >= units ? reserve : usual;
  co_return co_await source.acquire(units);
}

void Semaphore::release(size_t units) {
  const std::lock_guard lock(mutex_);
  available_ += units;
  GFRAID_CHECK(available_ <= capacity_);
  while (!waiters_.empty() && waiters_.front()->units_ <= available_) {
    const Waiter* waiter = waiters_.front();
    waiters_.pop_front();
    available_ -= waiter->units_;
    waiter->executor_->post(waiter->coroutine_);
  }
}

}  // namespace gfraid
