// Polls every open device several times a tick: keeps its health up to date, alerts the admin, and
// decides what becomes of a member whose request is overdue. It never waits for a disk. Runs on
// the home executor.
//
// One dead disk can block all the others on its controller for minutes, and they then all look
// alike. So an overdue member is dropped only after a *roll call*, in which k others have shown
// that they work (Rule 15). Until they do, the array is *stalled*: its clients wait.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/signal.h"
#include "metadata/ledger.h"

namespace gfraid {

class Watchdog {
 public:
  Watchdog(MemberSet& members, const Ledger& ledger, Host& host);

  // Works until stop().
  Task<> run();
  void stop();

  // Why clients are waiting. Empty if the array is not stalled.
  const std::string& stall() const { return stall_; }

 private:
  using Members = std::vector<std::shared_ptr<Member>>;

  struct RollCall {
    int polls = 0;
    int polls_with_quorum = 0;  // Consecutive polls in which k members had answered.
    bool has_stalled = false;
  };
  // What the admin has been told about one device.
  struct AlertState {
    Condition condition = Condition::good;
    int64_t slowness = 0;  // Rises while the device is slow, and otherwise decays slowly.
    bool is_announced = false;
    std::map<Condition, int64_t> quiet_until_poll;
  };

  void poll();
  void compare_paces(const Members& members) const;
  void probe_the_unreadable(const Members& members) const;
  void dismiss_failed_spares();
  void release_waiters(const Members& members) const;

  bool is_active(const Member& member) const;
  template <class Test>
  bool are_enough(const Members& members, Test test) const;
  bool is_overdue(const Member& member) const;
  std::string call_the_roll(const Members& members);
  std::string find_unreadable(const Members& members) const;
  std::string find_shortage(const Members& members);
  void note_stall(std::string reason);

  void alert_if_sick(const Member& member);
  int data_members() const { return ledger_.label().geometry.data_members; }
  int64_t polls_in(Duration duration) const { return duration / timing_.poll_period(); }

  MemberSet& members_;
  const Ledger& ledger_;
  Host& host_;
  const Timing timing_;
  int64_t polls_ = 0;
  int64_t starved_polls_ = 0;
  std::optional<RollCall> roll_call_;
  std::string stall_;
  int64_t quiet_about_stalls_until_poll_ = 0;
  std::map<Uuid, AlertState> alert_states_;
  bool stopping_ = false;
  Signal stop_requested_;
};

}  // namespace gfraid
