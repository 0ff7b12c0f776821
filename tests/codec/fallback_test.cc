// The batcher and the fallback, without a GPU.
#include <gtest/gtest.h>

#include <stdexcept>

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
    return batches_.emplace_back(arena_).add(encode_matrix(4, 2), length_bytes).with_sums();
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

TEST_F(Fallback, BulkBatchesOvertakeALaunchOnlyOnceTheyAreMany) {
  open();
  device_->before_running = [&runs = device_->runs, stop = stop_at_gate()] {
    if (runs == 1) stop();
  };
  batch().start(*codec_);
  gate_->reached.wait();
  for (int i = 0; i < 4; ++i) batch(size_t{512} << 10).start(*codec_);
  EXPECT_TRUE(batches_.back().wait_and_check());
  EXPECT_EQ(device_->runs, 2);
  gate_->opened.set();
  expect_all_right();
}

TEST_F(Fallback, BackgroundBatchesFinishWithOrWithoutCompany) {
  open();
  for (const int others : {0, 10, 0}) {
    EXPECT_FALSE(batch().start(*codec_, Urgency::background));
    for (int i = 0; i < others; ++i) batch().start(*codec_, Urgency(i % 3));
    expect_all_right();
  }
  EXPECT_EQ(codec_->status().cpu_bytes, 0);
}

TEST_F(Fallback, BuffersElsewhereRunOnTheCpu) {
  open();
  Arena elsewhere;
  TestBatch outside(elsewhere);
  EXPECT_TRUE(outside.add(encode_matrix(4, 2), 4096).start(*codec_));
  EXPECT_TRUE(outside.wait_and_check());
  EXPECT_TRUE(codec_->status().gpu_active);
}

TEST_F(Fallback, ABatchWithMoreSumsThanALaunchHoldsRunsOnTheCpu) {
  open();
  constexpr size_t kBlocks = Device::kMaxSums / 128 + 1;
  const std::vector<const std::byte*> inputs(128, arena_.take(kBlocks * 4096));
  TestBatch large(arena_);
  large.add(Matrix(1, 128), kBlocks * 4096, inputs, Output::verdict).with_sums();
  EXPECT_TRUE(large.start(*codec_));
  EXPECT_EQ(large.jobs()[0].sums[128 * kBlocks - 1], large.jobs()[0].sums[kBlocks - 1]);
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

TEST_F(Fallback, AnErrorCostsNoBatchOnAnyWorker) {
  open();
  const auto other_worker = std::make_shared<Flag>();
  device_->before_running = [other_worker, &runs = device_->runs, stop = stop_at_gate()] {
    if (runs > 1) other_worker->set();
    stop();
    throw std::runtime_error("trap");
  };
  batch().start(*codec_);
  gate_->reached.wait();
  batch(size_t{512} << 10).start(*codec_, Urgency::urgent);
  other_worker->wait();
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
  old_job.sums = nullptr;
  EXPECT_FALSE(TestBatch::is_done(old_job));
  device_->sum_error = 1;  // Which would show, if the late sums reached the batch.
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

TEST_F(Fallback, AGpuWithWrongSumsIsNeverUsed) {
  device_->sum_error = 1;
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

}  // namespace
}  // namespace gfraid::codec
