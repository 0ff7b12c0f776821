#include "journal/commit_queue.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr Duration kSlowCommit = 1ms;
// So many updates wait for no more. With quick commits, more would only fall out of the CPU's
// cache. With slow ones, the members should have the next batch's reads to do beside this one's
// records.
constexpr size_t kAmpleIfQuick = 96;
constexpr size_t kAmpleIfSlow = 1024;
// An update with this many writes is long enough to be worth a header and a seal by itself.
constexpr size_t kLongUpdateWrites = 32;
// How long to wait for one more update: this share of the last commit's time, within bounds.
constexpr int kLingerShare = 16;
constexpr Duration kShortestLinger = 200us;
constexpr Duration kLongestLinger = 4ms;
constexpr int kMostLingerings = 32;

bool is_urgent(const CommitQueue::Entry& entry) {
  return entry.update.priority == Priority::urgent;
}

}  // namespace

// Chooses the next step and, if that is to sleep, suspends under the same lock, so that no wake-up
// is missed.
class CommitQueue::NextStep : public std::suspend_always {
 public:
  NextStep(CommitQueue& queue, Entry& entry) : queue_(queue), entry_(entry) {}

  bool await_suspend(std::coroutine_handle<> self) {
    const std::lock_guard lock(queue_.mutex_);
    step_ = queue_.choose_step(entry_);
    if (step_ == Step::sleep) entry_.sleeper = self;
    return step_ == Step::sleep;
  }
  Step await_resume() const { return step_; }

 private:
  CommitQueue& queue_;
  Entry& entry_;
  Step step_ = Step::sleep;
};

void CommitQueue::push(Entry& entry) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(&entry);
  if (is_urgent(entry)) ++urgent_count_;
}

Task<bool> CommitQueue::wait_for_turn(Entry& entry) {
  while (true) {
    const Step step = co_await NextStep(*this, entry);
    if (step == Step::done || step == Step::lead) co_return step == Step::lead;
    const Duration linger =
        std::clamp(write_time_.load() / kLingerShare, kShortestLinger, kLongestLinger);
    if (step == Step::linger) co_await sleep_for(linger);
  }
}

// While no update is urgent, the oldest one delays the commit for as long as more keep arriving.
CommitQueue::Step CommitQueue::choose_step(Entry& entry) {
  if (entry.result) return Step::done;
  if (has_leader_ || entry.is_taken) return Step::sleep;
  const size_t ample = write_time_.load() < kSlowCommit ? kAmpleIfQuick : kAmpleIfSlow;
  const bool is_ample = waiting_.size() >= ample ||
                        (entry.update.writes.size() >= kLongUpdateWrites && !gathers_streams_);
  if (urgent_count_ == 0 && !is_ample) {
    if (waiting_.front() != &entry) return Step::sleep;
    const bool has_grown = std::exchange(entry.queue_size_seen, waiting_.size()) != waiting_.size();
    if (has_grown && entry.lingerings++ < kMostLingerings) return Step::linger;
  }
  has_leader_ = true;
  return Step::lead;
}

CommitQueue::Entries CommitQueue::waiting() const {
  const std::lock_guard lock(mutex_);
  GFRAID_CHECK(has_leader_ && !waiting_.empty());
  return {waiting_.begin(), waiting_.end()};
}

void CommitQueue::take(size_t count) {
  const std::lock_guard lock(mutex_);
  GFRAID_CHECK(has_leader_ && count <= waiting_.size());
  for (; count > 0; --count, waiting_.pop_front()) {
    waiting_.front()->is_taken = true;
    if (is_urgent(*waiting_.front())) --urgent_count_;
  }
}

bool CommitQueue::note_write_time(Duration time) {
  write_time_ = time;
  return time >= kSlowCommit;
}

void CommitQueue::step_down() {
  const std::lock_guard lock(mutex_);
  GFRAID_CHECK(has_leader_);
  has_leader_ = false;
  if (!waiting_.empty()) wake(*waiting_.front());
}

void CommitQueue::finish(const Entries& taken, Errno result) {
  const std::lock_guard lock(mutex_);
  for (Entry* entry : taken) {
    entry->result = result;
    wake(*entry);
  }
}

void CommitQueue::wake(Entry& entry) {
  if (entry.sleeper) entry.executor.post(std::exchange(entry.sleeper, nullptr));
}

}  // namespace gfraid
