// Updates that are waiting to enter the log, and whose turn it is to write them.
//
// The log has no thread of its own. One of the waiting coroutines becomes the *leader*, and commits
// a batch from the front of the queue on its own executor. So a lone write stays on its thread.
// Thread-safe.
#pragma once

#include <atomic>
#include <coroutine>
#include <deque>
#include <optional>
#include <span>

#include "base/brief_mutex.h"
#include "journal/group_commit.h"

namespace gfraid {

class CommitQueue {
 public:
  struct Entry {
    LoggedUpdate update;

    // The queue owns these fields until wait_for_turn() has returned false.
    std::optional<Errno> result;
    bool is_taken = false;
    int lingerings = 0;
    size_t queue_size_seen = 0;
    Executor& executor = Executor::current();
    std::coroutine_handle<> sleeper;
  };
  using Entries = RecycledVector<Entry*>;

  // Updates that are not urgent wait a moment for others to share their commit. Long ones do so
  // only with `gathers_streams`.
  explicit CommitQueue(bool gathers_streams) : gathers_streams_(gathers_streams) {}

  void push(Entry& entry);
  // True if the caller has become the leader; false once a leader has given its entry a result.
  Task<bool> wait_for_turn(Entry& entry);

  // For the leader, in this order:

  // The oldest first.
  Entries waiting() const;
  // Removes the oldest `count` entries from the queue.
  void take(size_t count);
  // The longer the records took, the more it pays to wait for company. Returns whether commits are
  // so slow that they should be few and large.
  bool note_write_time(Duration time);
  // Lets the next leader begin.
  void step_down();
  void finish(const Entries& taken, Errno result);

 private:
  enum class Step { done, lead, linger, sleep };
  class NextStep;

  Step choose_step(Entry& entry);
  static void wake(Entry& entry);

  const bool gathers_streams_;
  std::atomic<Duration> write_time_{};
  mutable BriefMutex mutex_;
  std::deque<Entry*> waiting_;
  size_t urgent_count_ = 0;
  bool has_leader_ = false;
};

}  // namespace gfraid
