// Each row of the two tables in journal/replay_plan.h.
#include "journal/replay_plan.h"

#include <gtest/gtest.h>

#include <vector>

namespace gfraid {
namespace {

// Of four members, each named in commits 1 to 3. Member i's log ends after `ends[i]`.
std::vector<LogSummary> logs_ending_at(const std::vector<uint64_t>& ends) {
  std::vector<LogSummary> logs;
  for (const uint64_t end : ends) {
    LogSummary& log = logs.emplace_back(LogSummary{static_cast<int>(logs.size())});
    for (uint64_t sequence = 1; sequence <= end; ++sequence) log.commits[sequence] = 0b1111;
    log.whole_through = std::max<uint64_t>(end, 1) - 1;
  }
  return logs;
}

void expect_plan(const ReplayPlan& plan, uint64_t last_to_redo, MemberNumbers damaged) {
  EXPECT_EQ(plan.last_to_redo, last_to_redo);
  EXPECT_EQ(plan.damaged, damaged);
}

TEST(ReplayPlan, RedoesWhatEveryLogHas) {
  expect_plan(plan_replay(logs_ending_at({0, 0, 0, 0}), 2), 0, 0);
  expect_plan(plan_replay(logs_ending_at({3, 3, 3, 3}), 2), 3, 0);
}

TEST(ReplayPlan, DiscardsALastCommitThatIsNeitherWholeNorSealed) {
  const ReplayPlan plan = plan_replay(logs_ending_at({3, 2, 3, 2}), 2);
  expect_plan(plan, 2, 0);
  EXPECT_EQ(plan.discarded_commits, 1U);
}

TEST(ReplayPlan, BlamesTheLogThatLacksASealedCommit) {
  std::vector<LogSummary> logs = logs_ending_at({3, 2, 3, 3});
  logs[1].sealed_sequence = 3;
  logs[1].sealed_members = 0b1111;
  expect_plan(plan_replay(logs, 2), 3, 0b0010);
}

TEST(ReplayPlan, BlamesTheLogThatLacksAnEarlierCommit) {
  expect_plan(plan_replay(logs_ending_at({3, 1, 3, 3}), 2), 3, 0b0010);
  expect_plan(plan_replay(logs_ending_at({3, 1, 2, 3}), 2), 2, 0b0010);
}

TEST(ReplayPlan, DiscardsEveryCommitFromTheFirstOverlappingOneThatIsTorn) {
  std::vector<LogSummary> logs = logs_ending_at({3, 3, 3, 3});
  for (LogSummary& log : logs) log.whole_through = 1;
  logs[2].commits.erase(2);
  const ReplayPlan plan = plan_replay(logs, 2);
  expect_plan(plan, 1, 0);
  EXPECT_EQ(plan.discarded_commits, 2U);

  logs[0].whole_through = 2;
  expect_plan(plan_replay(logs, 2), 3, 0b0100);
}

TEST(ReplayPlan, MissesNoCommitThatDoesNotNameTheMember) {
  std::vector<LogSummary> logs = logs_ending_at({3, 2, 3, 3});
  for (const int number : {0, 2, 3}) logs[number].commits[3] = 0b1101;
  expect_plan(plan_replay(logs, 2), 3, 0);
}

TEST(ReplayPlan, TakesNoReadErrorForATear) {
  std::vector<LogSummary> logs = logs_ending_at({3, 2, 3, 3});
  logs[1].is_unreadable = true;
  expect_plan(plan_replay(logs, 2), 3, 0b0010);
}

TEST(ReplayPlan, TrustsAnUnreadableLogOnlyBesideKWholeOnes) {
  std::vector<LogSummary> logs = logs_ending_at({3, 3, 3, 3});
  logs[0].is_unreadable = true;
  expect_plan(plan_replay(logs, 3), 3, 0);
  logs[1].is_active = false;
  expect_plan(plan_replay(logs, 3), 3, 0b0001);
  EXPECT_FALSE(plan_replay(logs, 3).can_drop_damaged);
}

}  // namespace
}  // namespace gfraid
