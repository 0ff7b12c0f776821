#include "journal/replay_plan.h"

#include <algorithm>

namespace gfraid {
namespace {

using Commits = std::map<uint64_t, MemberNumbers>;

constexpr uint64_t kLacksNothing = ~uint64_t{0};

Commits known_commits(std::span<const LogSummary> logs) {
  Commits commits;
  for (const LogSummary& log : logs) {
    for (const auto& [sequence, members] : log.commits) commits[sequence] = members;
    if (log.sealed_sequence != 0) commits[log.sealed_sequence] = log.sealed_members;
  }
  return commits;
}

uint64_t first_lacking(const LogSummary& log, const Commits& commits) {
  for (auto next = commits.upper_bound(log.last_sequence()); next != commits.end(); ++next) {
    if (next->second[log.member_number]) return next->first;
  }
  return kLacksNothing;
}

bool is_torn(uint64_t last, std::span<const LogSummary> logs, const Commits& commits) {
  bool is_sealed = false;
  bool is_lacking = false;
  for (const LogSummary& log : logs) {
    is_sealed |= log.sealed_sequence == last;
    is_lacking |= !log.is_unreadable && first_lacking(log, commits) == last;
  }
  return !is_sealed && is_lacking;
}

int count_active_without(const MemberNumbers& members, std::span<const LogSummary> logs) {
  return static_cast<int>(std::ranges::count_if(
      logs, [&](const LogSummary& log) { return log.is_active && !members[log.member_number]; }));
}

}  // namespace

ReplayPlan plan_replay(std::span<const LogSummary> logs, int data_members) {
  const Commits commits = known_commits(logs);
  const uint64_t last = commits.empty() ? 0 : commits.rbegin()->first;
  ReplayPlan plan{.last_is_torn = is_torn(last, logs, commits)};
  plan.last_to_redo = plan.last_is_torn ? last - 1 : last;

  MemberNumbers unreadable;
  for (const LogSummary& log : logs) {
    const uint64_t lacking = first_lacking(log, commits);
    plan.damaged[log.member_number] = lacking != kLacksNothing && lacking <= plan.last_to_redo;
    unreadable[log.member_number] = log.is_unreadable;
  }
  // A commit reaches a data member and every parity, so any k whole logs show it.
  if (count_active_without(plan.damaged | unreadable, logs) < data_members) {
    plan.damaged |= unreadable;
  }
  plan.can_drop_damaged = count_active_without(plan.damaged, logs) >= data_members;
  return plan;
}

}  // namespace gfraid
