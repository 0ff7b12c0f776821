// Lets a shard's background work start a little at a time, between the clients' requests.
//
// If hundreds of write-backs or repairs started at once, a client's whole queue would soon be
// waiting for this one shard. And by the time each of them resumed, its state would have left the
// CPU cache. A Pacer serves the coroutines of one executor.
#pragma once

#include <coroutine>
#include <deque>

#include "base/executor.h"

namespace gfraid {

class Pacer {
 public:
  // `co_await pacer.turn()`. First come, first served.
  struct Turn : std::suspend_always {
    void await_suspend(std::coroutine_handle<> self) const { pacer->enqueue(self); }
    Pacer* pacer;
  };

  explicit Pacer(Executor& executor) : executor_(executor) {}
  Pacer(const Pacer&) = delete;
  ~Pacer() { GFRAID_CHECK(waiting_.empty()); }

  Turn turn() { return {{}, this}; }

 private:
  void enqueue(std::coroutine_handle<> coroutine);
  detail::Detached resume_waiting();

  Executor& executor_;
  std::deque<std::coroutine_handle<>> waiting_;  // resume_waiting() runs while this is not empty.
};

}  // namespace gfraid
