#include "journal/commit_queue.h"

#include <mutex>
#include <utility>

namespace gfraid {
namespace {

// A commit costs each member a header block and a seal. With this many updates waiting, that
// overhead is small, and the commit does not wait for more.
constexpr size_t kAmpleUpdates = 96;
constexpr Duration kLinger = std::chrono::microseconds(500);

}  // namespace

// Chooses the next step and, if that is to sleep, suspends under the same lock, so that no wake-up
// is missed.
class CommitQueue::NextStep : public std::suspend_always {
 public:
  NextStep(CommitQueue& queue, Update& update) : queue_(queue), update_(update) {}

  bool await_suspend(std::coroutine_handle<> self) {
    const std::lock_guard lock(queue_.mutex_);
    step_ = queue_.choose_step(update_);
    if (step_ == Step::sleep) update_.sleeper = self;
    return step_ == Step::sleep;
  }
  Step await_resume() const { return step_; }

 private:
  CommitQueue& queue_;
  Update& update_;
  Step step_ = Step::sleep;
};

void CommitQueue::push(Update& update) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(&update);
  if (update.is_urgent) ++urgent_count_;
}

Task<bool> CommitQueue::wait_for_turn(Update& update) {
  while (true) {
    const Step step = co_await NextStep(*this, update);
    if (step == Step::done || step == Step::lead) co_return step == Step::lead;
    if (step == Step::linger) co_await sleep_for(kLinger);
  }
}

// While no update is urgent, the oldest one delays the commit for as long as more keep arriving.
CommitQueue::Step CommitQueue::choose_step(Update& update) {
  if (update.result) return Step::done;
  if (has_leader_) return Step::sleep;
  if (urgent_count_ == 0 && waiting_.size() < kAmpleUpdates) {
    if (waiting_.front() != &update) return Step::sleep;
    if (std::exchange(update.queue_size_seen, waiting_.size()) != waiting_.size()) {
      return Step::linger;
    }
  }
  has_leader_ = true;
  return Step::lead;
}

RecycledVector<const CommitQueue::Update*> CommitQueue::waiting() const {
  const std::lock_guard lock(mutex_);
  GFRAID_CHECK(has_leader_ && !waiting_.empty());
  return {waiting_.begin(), waiting_.end()};
}

void CommitQueue::finish_turn(size_t count, Errno result, Semaphore& unapplied) {
  const std::lock_guard lock(mutex_);
  GFRAID_CHECK(has_leader_ && count <= waiting_.size());
  has_leader_ = false;
  for (; count > 0; --count) {
    Update& update = *waiting_.front();
    waiting_.pop_front();
    if (update.is_urgent) --urgent_count_;
    std::optional<Permit> unit = unapplied.try_acquire();
    GFRAID_CHECK(unit.has_value());  // Rule 3: no checkpoint runs beside a commit.
    update.unapplied = std::move(*unit);
    update.result = result;
    wake(update);
  }
  if (!waiting_.empty()) wake(*waiting_.front());
}

void CommitQueue::wake(Update& update) {
  if (update.sleeper) update.executor.post(std::exchange(update.sleeper, nullptr));
}

}  // namespace gfraid
