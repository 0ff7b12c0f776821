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
  for (const auto& [sequence, members] : commits) {
    if (members[log.member_number] && !log.commits.contains(sequence)) return sequence;
  }
  return kLacksNothing;
}

uint64_t first_torn(std::span<const LogSummary> logs, const Commits& commits, uint64_t placed) {
  uint64_t proven = placed;
  for (const LogSummary& log : logs) {
    proven = std::max({proven, log.whole_through, log.sealed_sequence});
  }
  uint64_t torn = kLacksNothing;
  for (const LogSummary& log : logs) {
    const uint64_t lacking = first_lacking(log, commits);
    if (!log.is_unreadable && lacking > proven) torn = std::min(torn, lacking);
  }
  return torn;
}

int count_active_without(const MemberNumbers& members, std::span<const LogSummary> logs) {
  return static_cast<int>(std::ranges::count_if(
      logs, [&](const LogSummary& log) { return log.is_active && !members[log.member_number]; }));
}

}  // namespace

ReplayPlan plan_replay(std::span<const LogSummary> logs, int data_members, uint64_t placed) {
  const Commits commits = known_commits(logs);
  const uint64_t torn = first_torn(logs, commits, placed);
  ReplayPlan plan;
  for (const auto& entry : commits) {
    if (entry.first < torn) plan.last_to_redo = entry.first;
    ++(entry.first < torn ? plan.redone_commits : plan.discarded_commits);
  }

  MemberNumbers unreadable;
  for (const LogSummary& log : logs) {
    plan.damaged[log.member_number] = first_lacking(log, commits) < torn;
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
