#include "array/watchdog.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/log.h"

namespace gfraid {
namespace {

// In a roll call, an answer counts for this many polls. Having no quorum by then is a stall.
constexpr int kPollsToAnswer = 8;
constexpr int kPollsWithQuorum = 2;
// Longer than a disk takes to spin up. Slow periods add up, and each takes kForgiveness times its
// own length to be forgotten.
constexpr int kTicksSlowBeforeAlert = 20;
constexpr int kForgiveness = 8;
// Limits repeats of the same alert, for trouble that comes and goes.
constexpr int kTicksBetweenAlerts = 600;

template <class Test>
std::string list_paths(const std::vector<std::shared_ptr<Member>>& members, Test test) {
  std::vector<std::string> paths;
  for (const auto& member : members) {
    if (test(*member)) paths.push_back(member->path());
  }
  return fmt::format("{}", fmt::join(paths, ", "));
}

Event missing_spare(const std::string& array, const Member& spare, const std::string& cause) {
  return {Event::Kind::spare_missing,
          fmt::format("{0}: the spare {1} cannot be used, because {2}; see: gfraid status {0}",
                      array, spare.path(), cause),
          kNoSlot, spare.path()};
}

Event trouble_of(const std::string& array, const Member& member) {
  const Health& health = member.health();
  if (member.slot() == kNoSlot) return missing_spare(array, member, "it cannot be read");
  const bool is_failing = health.condition() == Condition::failing;
  const char* symptom =
      is_failing ? (health.is_worn()
                        ? "it has many bad or wrong blocks, or one that a rewrite did not cure"
                        : "it fails every read")
                 : (health.is_silent() ? "it has stopped answering"
                                       : "it takes several times as long as the others to read");
  return {is_failing ? Event::Kind::member_failing : Event::Kind::member_slow,
          fmt::format("{0}: {1} (slot {2}) is {3}: {4}; see: gfraid status {0}", array,
                      member.path(), member.slot(), is_failing ? "failing" : "slow", symptom),
          member.slot(), member.path()};
}

}  // namespace

Watchdog::Watchdog(MemberSet& members, const Ledger& ledger, Host& host)
    : members_(members), ledger_(ledger), host_(host), timing_(members.timing()) {}

Task<> Watchdog::run() {
  while (!stopping_) {
    co_await stop_requested_.wait_for(timing_.poll_period());
    if (!stopping_) poll();
  }
}

void Watchdog::stop() {
  stopping_ = true;
  stop_requested_.notify_all();
}

void Watchdog::poll() {
  Members members = members_.all();
  if (++polls_ % polls_in(timing_.tick) == 0) {
    for (const auto& member : members) member->check_presence();
  }
  std::erase_if(members, std::mem_fn(&Member::has_failed));
  for (const auto& member : members) member->health().poll(member->counts());

  if (members_.has_halted()) {
    stall_.clear();
    release_waiters(members);
  } else {
    compare_paces(members);
    probe_the_unreadable(members);
    std::string reason = call_the_roll(members);
    if (std::string shortage = find_shortage(members); !shortage.empty()) reason = shortage;
    note_stall(reason.empty() ? find_unreadable(members) : reason);
    for (const auto& member : members) alert_if_sick(*member);
  }
  dismiss_failed_spares();
  std::erase_if(alert_states_, [this](const auto& entry) { return !members_.find(entry.first); });
}

// Compares each member's read speed with the median of the others. Clients' reads avoid a slow
// member, so it gets probe reads to keep it measured for as long as its peers are being read.
void Watchdog::compare_paces(const Members& members) const {
  for (const auto& member : members) {
    if (member->slot() == kNoSlot) continue;
    std::vector<ReadLatency> peers;
    for (const auto& other : members) {
      const std::optional<ReadLatency> pace = other->health().pace();
      if (pace && other != member && other->slot() != kNoSlot) peers.push_back(*pace);
    }
    if (peers.empty() || std::ssize(peers) < data_members() / 2) continue;
    const auto median = peers.begin() + (std::ssize(peers) - 1) / 2;
    std::ranges::nth_element(peers, median, {}, &ReadLatency::service_time);
    member->health().compare_with(*median);
    if (member->health().is_slow()) member->probe();
  }
}

// Probes less often once an outage has lasted a while, since the kernel logs each failed read.
void Watchdog::probe_the_unreadable(const Members& members) const {
  for (const auto& member : members) {
    const Health& health = member->health();
    const bool is_due =
        health.unreadable_for() < timing_.short_glitch() || polls_ % polls_in(timing_.tick) == 0;
    if (health.is_unreadable() && is_due) member->probe();
  }
}

// The label goes on listing failed spares, so that a later start can use them if it finds them.
void Watchdog::dismiss_failed_spares() {
  for (const auto& spare : members_.all()) {
    if (spare->slot() != kNoSlot || !spare->has_failed()) continue;
    spare->mark_dropped();
    members_.detach(spare->uuid());
    host_.announce(missing_spare(members_.array_name(), *spare, spare->failure().describe()));
  }
}

// Fails the hung members of a halted array, so that nobody waits for them any longer. A halted
// array writes no label, so the failures are not recorded.
void Watchdog::release_waiters(const Members& members) const {
  for (const auto& member : members) {
    if (member->health().is_silent() || is_overdue(*member) || member->health().is_starved()) {
      member->fail(FailureCause::timeout, kOverdue);
    }
  }
}

// Goes by the label that will be committed next, in which a replaced member may be active no more.
bool Watchdog::is_active(const Member& member) const {
  const MemberRecord* record = ledger_.label().find(member.uuid());
  return record != nullptr && record->state == MemberState::active;
}

template <class Test>
bool Watchdog::are_enough(const Members& members, Test test) const {
  const auto counts = [&](const auto& member) { return is_active(*member) && test(*member); };
  return std::ranges::count_if(members, counts) >= data_members();
}

bool Watchdog::is_overdue(const Member& member) const {
  return member.counts().longest_wait > timing_.io_deadline;
}

// Advances the roll call by one poll. Returns why the array is stalled, or "" if it is not.
std::string Watchdog::call_the_roll(const Members& members) {
  Members overdue;
  Members others;
  for (const auto& member : members) (is_overdue(*member) ? overdue : others).push_back(member);
  if (overdue.empty()) {
    roll_call_.reset();
    return {};
  }
  if (roll_call_) ++roll_call_->polls;
  RollCall& call = roll_call_ ? *roll_call_ : roll_call_.emplace(RollCall());
  for (const auto& member : others) {
    if (is_active(*member)) member->probe();
  }

  // A failing member does not count towards the quorum until the last call, since the overdue
  // member may hold the only good copy of one of its blocks.
  const bool is_last_call = call.polls >= polls_in(timing_.stall_timeout);
  const bool may_be_needed =
      !is_last_call &&
      std::ranges::any_of(overdue, [this](const auto& member) { return is_active(*member); });
  const auto has_answered = [&](const Member& member) {
    const Health& health = member.health();
    return health.has_succeeded_within(std::min(call.polls, kPollsToAnswer)) &&
           !health.is_unreadable() && !(may_be_needed && health.is_worn());
  };
  const bool has_quorum = are_enough(others, has_answered);
  call.polls_with_quorum = has_quorum ? call.polls_with_quorum + 1 : 0;
  call.has_stalled |= !has_quorum && call.polls >= kPollsToAnswer;

  // After a stall the disks recover one by one, so allow time: the last may be as good
  // as the first.
  const int64_t grace = call.has_stalled ? polls_in(timing_.io_deadline / 4) : 0;
  if (call.polls_with_quorum >= kPollsWithQuorum + grace || (is_last_call && has_quorum)) {
    GFRAID_CHECK(has_quorum);  // Rule 15.
    for (const auto& member : overdue) member->fail(FailureCause::timeout, kOverdue);
    roll_call_.reset();
    return {};
  }
  if (!call.has_stalled || has_quorum) return {};

  const std::string paths = list_paths(members, [this](const Member& member) {
    return member.health().is_silent() || is_overdue(member);
  });
  if (is_last_call) {
    members_.halt(fmt::format(
        "{0} has failed: it has waited too long for {1}. It has stopped writing, so nothing is "
        "destroyed. Bring the members back, then run: gfraid stop {0}; gfraid start {0}",
        members_.array_name(), paths));
  }
  return "there is no answer from " + paths + ", and too few other members work";
}

std::string Watchdog::find_unreadable(const Members& members) const {
  const auto is_unreadable = [this](const Member& member) {
    return member.health().unreadable_for() >= timing_.tick;
  };
  if (are_enough(members, std::not_fn(is_unreadable))) return {};
  const std::string paths = list_paths(members, is_unreadable);
  return paths.empty() ? "" : "every read fails on " + paths + ", and too few other members work";
}

std::string Watchdog::find_shortage(const Members& members) {
  const bool is_starved = std::ranges::any_of(
      members, [](const auto& member) { return member->health().is_starved(); });
  starved_polls_ = is_starved ? starved_polls_ + 1 : 0;
  if (!is_starved) return {};
  constexpr const char* kReason =
      "the system has no threads or memory for its I/O; free some, or raise TasksMax or ulimit -u";
  if (starved_polls_ >= polls_in(timing_.stall_timeout)) {
    members_.halt(fmt::format("{} has failed, and has stopped writing, because {}",
                              members_.array_name(), kReason));
  }
  return kReason;
}

void Watchdog::note_stall(std::string reason) {
  const std::string& name = members_.array_name();
  if (reason.empty() && !stall_.empty()) log::info("{}: the stall is over", name);
  if (!reason.empty() && stall_.empty()) {
    const Event event{Event::Kind::array_stalled,
                      fmt::format("{} is stalled, and its clients wait: {}", name, reason)};
    if (polls_ >= quiet_about_stalls_until_poll_) {
      host_.announce(event);
      quiet_about_stalls_until_poll_ = polls_ + polls_in(kTicksBetweenAlerts * timing_.tick);
    } else {
      log::error("{}", event.message);
    }
  }
  stall_ = std::move(reason);
}

void Watchdog::alert_if_sick(const Member& member) {
  if (member.has_failed()) return;
  const Condition condition = member.health().condition();
  AlertState& state = alert_states_[member.uuid()];
  if (condition != state.condition) {
    if (condition == Condition::good && state.is_announced) {
      log::info("{}: {} works normally again", members_.array_name(), member.path());
    }
    state.condition = condition;
    state.is_announced = false;
  }
  const int64_t enough = kForgiveness * polls_in(kTicksSlowBeforeAlert * timing_.tick);
  state.slowness = std::clamp<int64_t>(
      state.slowness + (condition == Condition::slow ? kForgiveness : -1), 0, enough);
  if (condition == Condition::good || state.is_announced) return;

  // A spare that is slow to answer is spinning up.
  const bool is_news =
      condition == Condition::failing || (member.slot() != kNoSlot && state.slowness == enough);
  if (!is_news || polls_ < state.quiet_until_poll[condition]) return;
  state.is_announced = true;
  state.quiet_until_poll[condition] = polls_ + polls_in(kTicksBetweenAlerts * timing_.tick);
  host_.announce(trouble_of(members_.array_name(), member));
}

}  // namespace gfraid
