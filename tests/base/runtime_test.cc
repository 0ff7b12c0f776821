#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "base/error.h"
#include "base/range_lock.h"
#include "base/reactor.h"
#include "base/semaphore.h"
#include "base/signal.h"
#include "base/watermark.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

Task<int> one() { co_return 1; }

Task<int> count_to(int limit) {
  int sum = 0;
  while (sum < limit) sum += co_await one();
  co_return sum;
}

TEST(Task, ALongLoopKeepsTheStackFlat) { EXPECT_EQ(Reactor().run(count_to(1'000'000)), 1'000'000); }

Task<Executor*> where() { co_return &Executor::current(); }

Task<std::array<Executor*, 2>> there_and_back(Executor& away) {
  Executor* visited = co_await on(away, where());
  co_return std::array{visited, &Executor::current()};
}

TEST(Task, VisitsAnotherExecutorAndReturns) {
  Reactor home;
  Reactor away;
  EXPECT_EQ(home.run(there_and_back(away)), (std::array<Executor*, 2>{&away, &home}));
}

Task<> refuse() {
  co_await yield();
  throw Error("refused");
}

Task<> refuse_on(Executor& away) { co_await on(away, refuse()); }

TEST(Task, CarriesAnExceptionAcrossExecutors) {
  Reactor home;
  Reactor away;
  EXPECT_THROW(home.run(refuse_on(away)), Error);
}

Task<bool> wait_on(Signal& signal, Duration timeout) {
  co_return co_await signal.wait_for(timeout);
}

Task<std::array<bool, 2>> time_out_then_notify() {
  Signal signal;
  TaskGroup group;
  bool patient = false;
  group.spawn(wait_on(signal, 1h), patient);
  const bool hasty = co_await wait_on(signal, 1ms);
  signal.notify_all();
  co_await group.join();
  co_return std::array{hasty, patient};
}

TEST(Signal, TellsATimeoutFromANotification) {
  EXPECT_EQ(Reactor().run(time_out_then_notify()), (std::array{false, true}));
}

Task<> take_turn(Semaphore& semaphore, size_t units, std::vector<size_t>& order) {
  const Permit permit = co_await semaphore.acquire(units);
  order.push_back(units);
  co_await yield();
}

Task<std::vector<size_t>> queue_up() {
  Semaphore semaphore(4);
  std::vector<size_t> order;
  TaskGroup group;
  for (size_t units = 3; units > 0; --units) group.spawn(take_turn(semaphore, units, order));
  co_await group.join();
  co_return order;
}

TEST(Semaphore, ASmallRequestDoesNotOvertakeALargeOne) {
  EXPECT_EQ(Reactor().run(queue_up()), (std::vector<size_t>{3, 2, 1}));
}

Task<int> read_closed_descriptor() {
  char byte = 0;
  Reactor::Request read;
  io_uring_prep_read(read.sqe(), -1, &byte, 1, 0);
  co_return co_await read;
}

TEST(Reactor, ReturnsTheResultOfARequest) {
  EXPECT_EQ(Reactor().run(read_closed_descriptor()), -EBADF);
}

Task<uint64_t> level_on_reaching(Watermark& mark, uint64_t level) {
  co_await mark.reach(level);
  co_return mark.level();
}

Task<uint64_t> finish_out_of_order() {
  Watermark mark;
  uint64_t level = 0;
  TaskGroup waiting;
  waiting.spawn(level_on_reaching(mark, 2), level);
  for (const uint64_t step : {2, 5, 3, 1}) {
    co_await yield();
    mark.finish(step);
  }
  co_await waiting.join();
  co_return level;
}

TEST(Watermark, RisesOnlyOverStepsWithNoGap) {
  EXPECT_EQ(Reactor().run(finish_out_of_order()), 3U);
}

Task<> hold_for_a_turn(RangeLock& lock, Range range, RangeLock::Mode mode, int name,
                       std::vector<int>& order) {
  const RangeLock::Hold hold = co_await lock.acquire(range, mode);
  order.push_back(name);
  co_await yield();
}

Task<std::vector<int>> contend_for_ranges() {
  using Mode = RangeLock::Mode;
  RangeLock lock;
  std::vector<int> order;
  TaskGroup group;
  group.spawn(hold_for_a_turn(lock, {0, 4}, Mode::shared, 1, order));
  group.spawn(hold_for_a_turn(lock, {3, 6}, Mode::exclusive, 2, order));
  group.spawn(hold_for_a_turn(lock, {5, 7}, Mode::shared, 3, order));
  group.spawn(hold_for_a_turn(lock, {0, 3}, Mode::shared, 4, order));
  EXPECT_FALSE(lock.try_acquire({6, 8}));
  EXPECT_TRUE(lock.try_acquire({7, 8}));
  co_await group.join();
  EXPECT_TRUE(lock.try_acquire({0, 8}));
  co_return order;
}

TEST(RangeLock, LetsNobodyOvertakeAClaimThatItConflictsWith) {
  EXPECT_EQ(Reactor().run(contend_for_ranges()), (std::vector{1, 4, 2, 3}));
}

TEST(Reactor, ARingThatCountsAsLockedMemoryIsNotBlamedOnTheKernelsAge) {
  EXPECT_TRUE(describe_refused_ring(ENOMEM).ends_with("raise ulimit -l"));
  EXPECT_NE(describe_refused_ring(EPERM).find("io_uring_disabled"), std::string::npos);
}

}  // namespace
}  // namespace gfraid
