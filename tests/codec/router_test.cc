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

  // Every `period` the callers have `depth` stripes, which share a launch. Returns the GPU's share.
  double simulate_paced(int depth, Clock::duration period, Clock::duration gpu_delay) {
    constexpr int kPeriods = 2000;
    uint64_t gpu_bytes = 0;
    now_ += period;
    for (int i = 0; i < kPeriods; ++i) {
      const Clock::time_point launched = now_;
      Load sent;
      for (int stripe = 0; stripe < depth; ++stripe)
        sent += submit_side_by_side(Urgency::background, 1);
      if (sent.bytes > 0) {
        const Clock::duration on_gpu = gpu_delay + kLinkTime * int(sent.bytes / kStripe.bytes);
        router_->gpu_coded(sent, launched, now_ += on_gpu);
        time_on_gpu_ += on_gpu;
        ++launches_;
      }
      gpu_bytes += sent.bytes;
      now_ = std::max(now_, launched + period);
    }
    return double(gpu_bytes) / double(kStripe.bytes * depth * kPeriods);
  }

  void probe(int times, bool was_prompt) {
    for (int i = 0; i < times; ++i) router_->note_probe(was_prompt);
  }

  uint64_t longest_backlog_mib(int callers) {
    router_.emplace(60us, callers);
    simulate(64, Urgency::bulk, 60us);
    return submit_side_by_side(Urgency::bulk, 1000).bytes >> 20;
  }

  std::optional<Router> router_{std::in_place, 60us, 1};
  Clock::time_point now_;
  Clock::duration time_on_gpu_{};
  int launches_ = 0;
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

// A core would be done with these sooner, but nobody is waiting.
TEST_F(Routing, PacedWorkGoesToAFreeGpuIfThatSparesTheCores) {
  EXPECT_GT(simulate_paced(32, 40ms, 4ms), 0.99);
  EXPECT_LT(simulate_paced(1, 40ms, 60us), 0.1);  // The launch takes more than the coding.
  EXPECT_GT(simulate_paced(32, 40ms, 4ms), 0.95);
}

TEST_F(Routing, ASharedGpuGetsNothingWhileTheCpuKeepsUp) {
  probe(1, false);
  EXPECT_GT(simulate_paced(32, 40ms, 2500us), 0.99);  // One late answer proves nothing.
  probe(1, false);
  EXPECT_EQ(simulate_paced(32, 40ms, 2500us), 0);
  probe(8, true);
  EXPECT_EQ(simulate_paced(32, 40ms, 2500us), 0);  // Nor do a few prompt ones.
  probe(8, true);
  EXPECT_GT(simulate_paced(32, 40ms, 60us), 0.99);
}

TEST_F(Routing, ASharedGpuGetsFewLongTurnsWhenTheCpuFallsBehind) {
  probe(2, false);
  const Clock::time_point start = now_;
  const double share = simulate_paced(128, 0ms, 2500us);
  EXPECT_GT(share, 0.2);
  EXPECT_GT(share * 2000 / launches_, 0.4);  // Turns are half a queue long, or more.
  EXPECT_LT(time_on_gpu_ * 4, now_ - start);
  now_ += 20ms;
  EXPECT_FALSE(
      router_->choose_gpu({64 * kStripe.bytes, 64 * kStripe.cpu_ops}, Urgency::urgent, now_));
  EXPECT_TRUE(router_->choose_gpu({64 * kStripe.bytes, 64 * kStripe.cpu_ops}, Urgency::bulk, now_));
}

TEST_F(Routing, BatchesThatTheGpuRefusedDoNotCountAgainstIt) {
  simulate(64, Urgency::bulk, 60us);
  for (int i = 0; i < 1000; ++i) {
    if (router_->choose_gpu(kStripe, Urgency::bulk, now_)) router_->gpu_refused(kStripe, now_);
  }
  EXPECT_LT(simulate(64, Urgency::bulk, 60us), 0.2);
}

TEST_F(Routing, CallersHelpOnceTheQueueIsLong) {
  EXPECT_EQ(longest_backlog_mib(1), 256);
  EXPECT_EQ(longest_backlog_mib(2), 128);
  EXPECT_EQ(longest_backlog_mib(8), 64);
  EXPECT_TRUE(router_->choose_gpu({4 * kStripe.bytes, 4 * kStripe.cpu_ops}, Urgency::bulk, now_));
}

}  // namespace
}  // namespace gfraid::codec
