// Giving the GPU back and taking it again, without a GPU.
#include "codec/keeper.h"

#include <gtest/gtest.h>

#include "harness.h"
#include "stand_in.h"

namespace gfraid::codec {
namespace {

using namespace std::chrono_literals;

class Keeping : public testing::Test {
 protected:
  Keeping() {
    first_->before_closing = [this] { given_back_.set(); };
    batch_.add(encode_matrix(4, 2), 4096).with_sums();
  }

  ~Keeping() override {
    keeper_->stop();
    batcher_->stop();
  }

  // The batcher starts with `first_`, and any later device comes from `open_device`.
  void start(DeviceOpener open_device) {
    first_->work_on(arena_.memory());
    batcher_ = std::make_shared<Batcher>(first_, options_, [](Load, Clock::time_point) {});
    keeper_ = std::make_shared<Keeper>(batcher_, std::move(open_device), options_,
                                       [this](bool was_prompt) { late_probes_ += !was_prompt; });
    batcher_->start();
    keeper_->start();
  }

  void work_until(const std::function<bool()>& is_done) {
    for (; !is_done(); std::this_thread::sleep_for(100us))
      keeper_->note_work(Keeper::kWorthwhileBytes);
  }

  bool submit() {
    return batcher_->submit(batch_, batch_.jobs(), load_of(batch_.jobs()), Urgency::bulk);
  }

  Arena arena_;
  TestBatch batch_{arena_};
  Flag given_back_;
  std::atomic<int> losses_ = 0;
  std::atomic<int> late_probes_ = 0;
  CodecOptions options_{.memory = arena_.memory(),
                        .deadline = 1min,
                        .on_gpu_lost = [this](const std::string&) { ++losses_; },
                        .own_context = true,
                        .give_back_after = 2ms};
  const std::shared_ptr<StandIn> first_ = std::make_shared<StandIn>();
  std::shared_ptr<Batcher> batcher_;
  std::shared_ptr<Keeper> keeper_;
};

std::shared_ptr<Device> open_stand_in(const CodecOptions&) { return std::make_shared<StandIn>(); }

TEST_F(Keeping, AnIdleGpuIsGivenBackAndTakenAgainForWork) {
  start(open_stand_in);
  given_back_.wait();
  EXPECT_FALSE(submit());
  EXPECT_TRUE(batcher_->status().gpu_active);
  work_until([this] { return submit(); });
  EXPECT_TRUE(batch_.wait_and_check());
  EXPECT_EQ(first_->runs, 0);
  EXPECT_EQ(losses_, 0);
}

TEST_F(Keeping, AGpuWithALaunchInFlightIsKept) {
  options_.give_back_after = 0ms;
  Flag may_finish;
  first_->before_running = [&] { may_finish.wait(); };
  start(open_stand_in);
  EXPECT_TRUE(submit());
  EXPECT_EQ(batcher_->take_idle_device(), nullptr);
  may_finish.set();
  EXPECT_TRUE(batch_.wait_and_check());
  EXPECT_EQ(batcher_->take_idle_device(), first_);
}

TEST_F(Keeping, AGpuThatOthersHaveTakenIsAskedForAgain) {
  const auto is_taken = std::make_shared<std::atomic<bool>>(true);
  start([is_taken](const CodecOptions& options) {
    if (*is_taken) throw GpuTaken("out of memory");
    return open_stand_in(options);
  });
  given_back_.wait();
  work_until([this] { return keeper_->refusal() == "out of memory"; });
  EXPECT_FALSE(submit());
  *is_taken = false;
  work_until([this] { return keeper_->refusal().empty() && submit(); });
  EXPECT_TRUE(batch_.wait_and_check());
  EXPECT_EQ(losses_, 0);
}

TEST_F(Keeping, AGpuThatComesBackWrongIsLost) {
  const auto wrong = std::make_shared<StandIn>();
  wrong->writes_outputs = false;
  start(opener_of(wrong));
  given_back_.wait();
  work_until([this] { return losses_ == 1; });
  EXPECT_EQ(batcher_->status().fallback_reason, "stand-in computed wrong parity in its self-test");
  EXPECT_FALSE(submit());
}

TEST_F(Keeping, ASharedContextIsProbedAndNeverGivenBack) {
  options_.own_context = false;
  first_->probe = [] { return false; };
  start(open_stand_in);
  // Each probe is followed by a pause many times as long as give_back_after.
  for (; late_probes_ < 2; std::this_thread::sleep_for(100us)) keeper_->note_work(1);
  EXPECT_EQ(batcher_->device(), first_);
}

TEST_F(Keeping, AProbeThatHangsHoldsUpNothing) {
  options_.own_context = false;
  options_.deadline = 20ms;
  const auto has_hung = std::make_shared<std::atomic<bool>>(false);
  const auto may_return = std::make_shared<Flag>();
  first_->probe = [has_hung, may_return] {
    *has_hung = true;
    may_return->wait();
    return false;
  };
  start(open_stand_in);
  work_until([&] { return has_hung->load(); });
  EXPECT_TRUE(submit());
  EXPECT_TRUE(batch_.wait_and_check());
  EXPECT_FALSE(keeper_->stop());
  may_return->set();
}

}  // namespace
}  // namespace gfraid::codec
