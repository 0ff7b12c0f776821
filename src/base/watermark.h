#pragma once

#include <atomic>
#include <coroutine>
#include <cstdint>

#include "base/brief_mutex.h"
#include "base/executor.h"

namespace gfraid {

// Follows steps that are numbered from 1, and may finish in any order. Its *level* is the highest
// step that has finished together with all before it. Executors may share it.
class Watermark {
 public:
  class Waiter {
   public:
    Waiter(Watermark& mark, uint64_t level) : mark_(mark), level_(level) {}
    bool await_ready() const { return mark_.level_ >= level_; }
    bool await_suspend(std::coroutine_handle<> self);
    void await_resume() const {}

   private:
    friend Watermark;
    Watermark& mark_;
    uint64_t level_;
    Executor& executor_ = Executor::current();
    std::coroutine_handle<> coroutine_;
  };

  uint64_t level() const { return level_; }
  Waiter reach(uint64_t level) { return {*this, level}; }
  void finish(uint64_t step);

 private:
  BriefMutex mutex_;
  std::atomic<uint64_t> level_ = 0;
  RecycledSet<uint64_t> finished_early_;
  RecycledVector<const Waiter*> waiters_;
};

}  // namespace gfraid
