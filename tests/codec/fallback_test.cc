// The batcher, the fallback and the router, without a GPU.
#include <gtest/gtest.h>

#include <stdexcept>

#include "codec/router.h"
#include "harness.h"
#include "stand_in.h"

namespace gfraid::codec {
namespace {

using namespace std::chrono_literals;

// Where a call of the device stops until the test lets it go on. Threads that the codec has left
// behind share it.
struct Gate {
  Flag reached, opened, passed;
};

class Fallback : public testing::Test {
 protected:
  ~Fallback() override { gate_->opened.set(); }

  std::function<void()> stop_at_gate() {
    return [gate = gate_] {
      gate->reached.set();
      gate->opened.wait();
    };
  }

  void open() {
    options_.memory = arena_.memory();
    options_.on_gpu_lost = [this](const std::string& reason) { losses_.push_back(reason); };
    codec_ = open_codec_on(opener_of(device_), options_);
    device_->runs = 0;
  }

  TestBatch& batch(size_t length_bytes = 4096) {
    return batches_.emplace_back(arena_).add(encode_matrix(4, 2), length_bytes);
  }

  void expect_all_right() {
    for (TestBatch& each : batches_) EXPECT_TRUE(each.wait_and_check());
  }

  void expect_no_start(const std::string& reason) {
    EXPECT_THROW(open(), std::runtime_error);
    options_.backend = Backend::automatic;
    open();
    expect_on_cpu(reason);
  }

  void expect_on_cpu(const std::string& reason) {
    EXPECT_TRUE(batch().start(*codec_));
    expect_all_right();
    EXPECT_FALSE(codec_->status().gpu_active);
    EXPECT_EQ(codec_->status().fallback_reason, reason);
  }

  Arena arena_;
  std::shared_ptr<StandIn> device_ = std::make_shared<StandIn>();
  std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
  CodecOptions options_{.backend = Backend::gpu, .deadline = 1min};
  std::vector<std::string> losses_;
  std::deque<TestBatch> batches_;
  std::unique_ptr<Codec> codec_;
};

TEST_F(Fallback, BatchesGatherOnlyBehindALaunch) {
  open();
  device_->before_running = stop_at_gate();
  EXPECT_FALSE(batch().start(*codec_));
  gate_->reached.wait();
  for (int i = 0; i < 20; ++i) batch().start(*codec_);
  gate_->opened.set();
  expect_all_right();
  EXPECT_EQ(device_->runs, 2);
  EXPECT_EQ(codec_->status().gpu_bytes, 21 * 4 * 4096);
  codec_.reset();
  EXPECT_TRUE(device_->closed);
}

TEST_F(Fallback, BuffersElsewhereRunOnTheCpu) {
  open();
  Arena elsewhere;
  TestBatch outside(elsewhere);
  EXPECT_TRUE(outside.add(encode_matrix(4, 2), 4096).start(*codec_));
  EXPECT_TRUE(outside.wait_and_check());
  EXPECT_TRUE(codec_->status().gpu_active);
}

TEST_F(Fallback, AutomaticSendsOnlyLargeBatchesToTheGpu) {
  options_.backend = Backend::automatic;
  open();
  for (int i = 0; i < 12; ++i) EXPECT_TRUE(batch().start(*codec_));
  for (int i = 0; i < 12; ++i) batch(65536).start(*codec_);
  expect_all_right();
  EXPECT_GT(codec_->status().gpu_bytes, 0);
}

TEST_F(Fallback, AnErrorCostsNoBatchOnAnyLane) {
  open();
  const auto other_lane = std::make_shared<Flag>();
  device_->before_running = [other_lane, &runs = device_->runs, stop = stop_at_gate()] {
    if (runs > 1) other_lane->set();
    stop();
    throw std::runtime_error("trap");
  };
  batch().start(*codec_);
  gate_->reached.wait();
  batch(size_t{512} << 10).start(*codec_);
  other_lane->wait();
  batch().start(*codec_);
  gate_->opened.set();
  expect_all_right();
  expect_on_cpu("trap");
  EXPECT_EQ(batches_[0].replacements(), 1);
  EXPECT_EQ(batches_[1].replacements(), 1);
  EXPECT_EQ(batches_[2].replacements(), 0);
  EXPECT_EQ(losses_, std::vector<std::string>{"trap"});
}

TEST_F(Fallback, AGpuThatWakesAfterTheCodecIsGoneHarmsNothing) {
  options_.deadline = 20ms;
  open();
  device_->before_running = stop_at_gate();
  device_->after_running = [gate = gate_] { gate->passed.set(); };
  TestBatch& late = batch();
  const std::vector old_outputs(late.jobs()[0].outputs.begin(), late.jobs()[0].outputs.end());
  late.start(*codec_);
  expect_all_right();
  expect_on_cpu("the GPU did not answer within 20 ms");
  codec_.reset();

  Job old_job = late.jobs()[0];
  old_job.outputs = old_outputs;
  EXPECT_FALSE(TestBatch::is_done(old_job));
  gate_->opened.set();
  gate_->passed.wait();
  EXPECT_TRUE(TestBatch::is_done(old_job));
  expect_all_right();
  EXPECT_EQ(losses_.size(), 1);
  EXPECT_FALSE(device_->closed);
}

TEST_F(Fallback, AWrongGpuIsNeverUsed) {
  device_->writes_outputs = false;
  expect_no_start("stand-in computed wrong parity in its self-test");
}

TEST_F(Fallback, AHangAtStartIsLeftBehind) {
  options_.startup_deadline = 20ms;
  device_->before_pinning = [stop = stop_at_gate()] {
    stop();
    throw std::runtime_error("too late");
  };
  expect_no_start("starting the GPU took more than 20 ms");
}

TEST_F(Fallback, AHangAtCloseIsLeftBehind) {
  options_.deadline = 20ms;
  device_->before_closing = stop_at_gate();
  open();
  codec_.reset();
  gate_->reached.wait();
  EXPECT_FALSE(device_->closed);
}

// A caller that submits `depth` stripes and waits for them all, on a simulated clock.
class Routing : public testing::Test {
 protected:
  static constexpr Load kStripe{512 << 10, 5 * (512 << 10)};
  static constexpr auto kCpuTime = 60us;
  static constexpr auto kLinkTime = 10us;

  // The time taken, as a share of the CPU's alone.
  double simulate(int depth, Urgency urgency, Clock::duration gpu_delay) {
    constexpr int kStripes = 64000;
    const Clock::time_point start = now_;
    for (int done = 0; done < kStripes; done += depth) {
      const Clock::time_point launched = now_;
      Load sent;
      for (int i = 0; i < depth; ++i) {
        if (router_.choose_gpu(kStripe, urgency, now_)) {
          sent += kStripe;
        } else {
          now_ += kCpuTime;
          router_.cpu_coded(kStripe, kCpuTime);
        }
      }
      if (sent.bytes == 0) continue;
      now_ += gpu_delay + kLinkTime * int(sent.bytes / kStripe.bytes);
      router_.gpu_coded(sent, launched, now_);
    }
    return std::chrono::duration<double>(now_ - start) / (kStripes * kCpuTime);
  }

  Router router_{60us};
  Clock::time_point now_;
};

TEST_F(Routing, UsesTheGpuOnlyWhileItPays) {
  EXPECT_LT(simulate(64, Urgency::bulk, 60us), 0.2);
  EXPECT_LT(simulate(8, Urgency::bulk, 2500us), 1.03);   // Another process has the GPU,
  EXPECT_LT(simulate(256, Urgency::bulk, 2500us), 0.4);  // which a deep queue hides.
  EXPECT_LT(simulate(1, Urgency::bulk, 100us), 1.03);
  EXPECT_LT(simulate(64, Urgency::bulk, 60us), 0.21);
}

TEST_F(Routing, UrgentWorkGoesWhereItEndsFirst) {
  EXPECT_NEAR(simulate(1, Urgency::urgent, 60us), 1, 0.001);
  EXPECT_TRUE(router_.choose_gpu({kStripe.bytes, 4 * kStripe.steps}, Urgency::urgent, now_));
}

TEST_F(Routing, TheCallerHelpsOnceTheQueueIsLong) {
  simulate(64, Urgency::bulk, 60us);
  uint64_t sent_bytes = 0;
  for (int i = 0; i < 1000; ++i) {
    if (router_.choose_gpu(kStripe, Urgency::bulk, now_)) sent_bytes += kStripe.bytes;
  }
  EXPECT_EQ(sent_bytes, Router::kMaxBacklogBytes);
}

}  // namespace
}  // namespace gfraid::codec
