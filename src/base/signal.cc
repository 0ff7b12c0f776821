#include "base/signal.h"

namespace gfraid {

void Signal::Waiter::await_suspend(std::coroutine_handle<> self) {
  coroutine_ = self;
  signal_.waiters_.push_back(this);
  if (!timeout_) return;
  Executor& executor = Executor::current();
  timer_ = executor.start_timer(executor.now() + *timeout_, *this);
}

void Signal::Waiter::expired() {
  std::erase(signal_.waiters_, this);
  Executor::current().post(coroutine_);
}

void Signal::notify_all() {
  for (Waiter* waiter : waiters_) {
    if (waiter->timeout_) Executor::current().cancel_timer(waiter->timer_);
    waiter->notified_ = true;
    Executor::current().post(waiter->coroutine_);
  }
  waiters_.clear();
}

Task<> sleep_for(Duration duration) {
  Signal never;
  co_await never.wait_for(duration);
}

void TaskGroup::spawn(Task<> task) { run(std::move(task)); }

detail::Detached TaskGroup::run(Task<> task) {
  ++running_;
  co_await task;
  if (--running_ == 0) idle_.notify_all();
}

Task<> TaskGroup::join() {
  while (running_ > 0) co_await idle_.wait();
}

}  // namespace gfraid
