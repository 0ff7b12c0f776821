// The updates that are waiting to enter the log, and whose turn it is to write them.
//
// The log has no thread of its own. One of the waiting coroutines becomes the *leader*, and commits
// a batch from the front of the queue on its own executor. So a lone write stays on its thread.
// Thread-safe.
#pragma once

#include <coroutine>
#include <deque>
#include <optional>
#include <span>

#include "base/brief_mutex.h"
#include "base/semaphore.h"
#include "journal/member_write.h"

namespace gfraid {

class CommitQueue {
 public:
  struct Update {
    std::span<const MemberWrite> writes;
    bool is_urgent = false;

    // The queue owns these fields until wait_for_turn() has returned false.
    std::optional<Errno> result;
    Permit unapplied;
    size_t queue_size_seen = 0;
    Executor& executor = Executor::current();
    std::coroutine_handle<> sleeper;
  };

  void push(Update& update);
  // True if the caller has become the leader; false once a leader has given its update a result.
  Task<bool> wait_for_turn(Update& update);

  // For the leader:

  // The oldest first.
  RecycledVector<const Update*> waiting() const;
  // Gives the oldest `count` updates that result and a unit of `unapplied` each, and steps down.
  void finish_turn(size_t count, Errno result, Semaphore& unapplied);

 private:
  enum class Step { done, lead, linger, sleep };
  class NextStep;

  Step choose_step(Update& update);
  static void wake(Update& update);

  mutable BriefMutex mutex_;
  std::deque<Update*> waiting_;
  size_t urgent_count_ = 0;
  bool has_leader_ = false;
};

}  // namespace gfraid
