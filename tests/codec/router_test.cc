// The router's choices, on a simulated clock.
#include "codec/router.h"

#include <gtest/gtest.h>

namespace gfraid::codec {
namespace {

using namespace std::chrono_literals;

class Routing : public testing::Test {
 protected:
  static constexpr Load kStripe{512 << 10, 5 * (512 << 10)};
  static constexpr auto kCpuTime = 60us;
  static constexpr auto kLinkTime = 10us;

  // Each caller submits `depth` stripes, and all wait for them all. Returns the time taken, as a
  // share of the CPU's alone.
  double simulate(int depth, Urgency urgency, Clock::duration gpu_delay, int callers = 1) {
    constexpr int kStripes = 64000;
    const Clock::time_point start = now_;
    for (int done = 0; done < kStripes; done += depth) {
      const Clock::time_point launched = now_;
      Load sent;
      for (int i = 0; i < depth; ++i) sent += submit_side_by_side(urgency, callers);
      if (sent.bytes == 0) continue;
      now_ += gpu_delay + kLinkTime * int(sent.bytes / kStripe.bytes);
      router_->gpu_coded(sent, launched, now_);
    }
    return std::chrono::duration<double>(now_ - start) / (kStripes * kCpuTime);
  }

  // One stripe from each caller. Returns what went to the GPU.
  Load submit_side_by_side(Urgency urgency, int callers) {
    const Clock::time_point began = now_;
    Load sent;
    for (int i = 0; i < callers; ++i) {
      if (router_->choose_gpu(kStripe, urgency, began)) {
        sent += kStripe;
      } else {
        now_ = began + kCpuTime;
        router_->cpu_coded(kStripe, began, now_);
      }
    }
    return sent;
  }

  uint64_t longest_backlog_mib(int callers) {
    router_.emplace(60us, callers);
    simulate(64, Urgency::bulk, 60us);
    return submit_side_by_side(Urgency::bulk, 1000).bytes >> 20;
  }

  std::optional<Router> router_{std::in_place, 60us, 1};
  Clock::time_point now_;
};

TEST_F(Routing, UsesTheGpuOnlyWhileItPays) {
  EXPECT_LT(simulate(64, Urgency::bulk, 60us), 0.2);
  EXPECT_LT(simulate(8, Urgency::bulk, 2500us), 1.03);   // Another process has the GPU,
  EXPECT_LT(simulate(256, Urgency::bulk, 2500us), 0.4);  // which a deep queue hides.
  EXPECT_LT(simulate(1, Urgency::bulk, 100us), 1.03);
  EXPECT_LT(simulate(64, Urgency::bulk, 60us), 0.21);
}

// With this delay no trial of one stripe pays, however deep the caller's queue is.
TEST_F(Routing, ReturnsToTheGpuWhenTheQueueDeepens) {
  EXPECT_LT(simulate(1, Urgency::bulk, 300us), 1.03);
  EXPECT_LT(simulate(64, Urgency::bulk, 300us), 0.27);
}

TEST_F(Routing, IsNotMisledByAGpuThatWasBusyAtTheStart) {
  router_.emplace(2500us, 1);
  EXPECT_EQ(submit_side_by_side(Urgency::bulk, 8).bytes, 0);  // The CPU's first timings.
  EXPECT_EQ(submit_side_by_side(Urgency::bulk, 256).bytes, 256 * kStripe.bytes);
  router_.emplace(2500us, 1);
  EXPECT_LT(simulate(4, Urgency::urgent, 60us), 0.7);
}

TEST_F(Routing, TrialsCostManyCallersNoMoreThanOne) {
  router_.emplace(60us, 8);
  EXPECT_LT(simulate(1, Urgency::bulk, 2500us, 8), 1.03);
}

TEST_F(Routing, UrgentWorkGoesToTheGpuOnlyIfThatIsSoonerOverAll) {
  EXPECT_LT(simulate(1, Urgency::urgent, 60us), 1.03);
  EXPECT_LT(simulate(4, Urgency::urgent, 60us), 0.7);
}

// The GPU would do the work of more than one core, and of fewer than two.
TEST_F(Routing, UrgentWorkOfTwoCallersShunsASlowGpu) {
  router_.emplace(60us, 2);
  EXPECT_LT(simulate(4, Urgency::urgent, 340us, 2), 1.03);
}

TEST_F(Routing, UrgentWorkWaitsNeitherForALaunchNorInAQueueThatDwarfsIt) {
  simulate(64, Urgency::bulk, 60us);
  EXPECT_FALSE(
      router_->choose_gpu({kStripe.bytes / 4, kStripe.cpu_ops / 4}, Urgency::urgent, now_));
  EXPECT_TRUE(router_->choose_gpu(kStripe, Urgency::urgent, now_));
  submit_side_by_side(Urgency::bulk, 64);
  EXPECT_FALSE(router_->choose_gpu(kStripe, Urgency::urgent, now_));
}

TEST_F(Routing, CallersHelpOnceTheQueueIsLong) {
  EXPECT_EQ(longest_backlog_mib(1), 256);
  EXPECT_EQ(longest_backlog_mib(2), 128);
  EXPECT_EQ(longest_backlog_mib(8), 64);
  EXPECT_TRUE(router_->choose_gpu({4 * kStripe.bytes, 4 * kStripe.cpu_ops}, Urgency::bulk, now_));
}

}  // namespace
}  // namespace gfraid::codec
