#include "base/signal.h"

namespace gfraid {

void Signal::Waiter::await_suspend(std::coroutine_handle<> self) {
  coroutine_ = self;
  if (signal_.waiters_.empty()) signal_.executor_ = &Executor::current();
  Executor& executor = *signal_.executor_;
  GFRAID_CHECK_ON(executor);
  signal_.waiters_.push_back(this);
  if (timeout_) timer_ = executor.start_timer(executor.now() + *timeout_, *this);
}

void Signal::Waiter::expired() {
  std::erase(signal_.waiters_, this);
  Executor::current().post(coroutine_);
}

void Signal::notify_all() {
  if (waiters_.empty()) return;
  GFRAID_CHECK_ON(*executor_);
  for (Waiter* waiter : waiters_) {
    if (waiter->timeout_) executor_->cancel_timer(waiter->timer_);
    waiter->notified_ = true;
    executor_->post(waiter->coroutine_);
  }
  waiters_.clear();
}

Task<> sleep_for(Duration duration) {
  Signal never;
  co_await never.wait_for(duration);
}

void TaskGroup::spawn(Task<> task) { run(std::move(task)); }

detail::Detached TaskGroup::run(Task<> task) {
  if (running_++ == 0) executor_ = &Executor::current();
  GFRAID_CHECK_ON(*executor_);
  co_await task;
  GFRAID_CHECK_ON(*executor_);
  if (--running_ == 0) idle_.notify_all();
}

Task<> TaskGroup::join() {
  while (running_ > 0) co_await idle_.wait();
}

}  // namespace gfraid
