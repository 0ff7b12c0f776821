// Real faults on a real GPU. A second kernel holds the codec's up, and then traps or lets it go.
#include <gtest/gtest.h>

#include <thread>

#include "codec/cuda_calls.h"
#include "harness.h"
#include "occupy.h"

namespace gfraid::codec {
namespace {

using namespace std::chrono_literals;

class GpuFault : public testing::Test {
 protected:
  void SetUp() override {
    try {
      find_gpu("0");
    } catch (const std::runtime_error& error) {
      GTEST_SKIP() << "needs a GPU: " << error.what();
    }
  }

  void start_held_up(std::chrono::milliseconds deadline) {
    codec_ = open_codec({.backend = Backend::gpu, .memory = arena_.memory(), .deadline = deadline});
    order_ = &occupy_gpu();
    batch_.add(encode_matrix(8, 3), 65536).with_sums();
    old_outputs_.assign(batch_.jobs()[0].outputs.begin(), batch_.jobs()[0].outputs.end());
    EXPECT_FALSE(batch_.start(*codec_));
  }

  void expect_cpu_took_over(const std::string& reason) {
    EXPECT_TRUE(batch_.wait_and_check());
    EXPECT_EQ(batch_.replacements(), 1);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, reason, codec_->status().fallback_reason);
    TestBatch next(arena_);
    EXPECT_TRUE(next.add(encode_matrix(8, 3), 65536).start(*codec_));
    EXPECT_TRUE(next.wait_and_check());
    codec_.reset();
  }

  bool old_outputs_written() {
    Job job = batch_.jobs()[0];
    job.outputs = old_outputs_;
    return TestBatch::is_done(job);
  }

  [[noreturn]] void trap_and_exit() {
    start_held_up(1min);
    std::this_thread::sleep_for(100ms);
    *order_ = kTrap;
    expect_cpu_took_over("kernel failed");
    std::exit(HasFailure() ? 1 : 0);
  }

  Arena arena_;
  TestBatch batch_{arena_};
  std::vector<std::byte*> old_outputs_;
  volatile Order* order_ = nullptr;
  std::unique_ptr<Codec> codec_;
};

// In a process of its own, which the trap leaves without a GPU.
TEST_F(GpuFault, ATrapCostsNoBatch) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(trap_and_exit(), testing::ExitedWithCode(0), "");
}

TEST_F(GpuFault, AKernelThatOverrunsAndThenWritesCostsNoByte) {
  start_held_up(200ms);
  expect_cpu_took_over("did not answer");
  EXPECT_FALSE(old_outputs_written());
  *order_ = kRelease;
  check_cuda(cudaDeviceSynchronize(), "waiting");
  EXPECT_TRUE(old_outputs_written());
  EXPECT_TRUE(batch_.wait_and_check());
}

TEST_F(GpuFault, AContextOfTheCodecsOwnLeavesTheProgramsAlone) {
  void* programs = nullptr;
  size_t stack_before = 0, stack_after = 0;
  check_cuda(cudaMalloc(&programs, 4096), "allocating");
  check_cuda(cudaDeviceGetLimit(&stack_before, cudaLimitStackSize), "querying");
  for (int round = 0; round < 2; ++round) {
    TestBatch batch(arena_);
    const auto codec =
        open_codec({.backend = Backend::gpu, .memory = arena_.memory(), .own_context = true});
    EXPECT_FALSE(batch.add(encode_matrix(8, 8), 65536).with_sums().start(*codec));
    EXPECT_TRUE(batch.wait_and_check());
  }
  check_cuda(cudaDeviceGetLimit(&stack_after, cudaLimitStackSize), "querying");
  EXPECT_EQ(stack_after, stack_before);
  EXPECT_EQ(cudaMemset(programs, 0, 4096), cudaSuccess);
  EXPECT_EQ(cudaFree(programs), cudaSuccess);
}

TEST_F(GpuFault, AnUnknownGpuIsRefusedWithTheUuidsThatWork) {
  const std::string reason =
      open_codec({.gpu = "99", .memory = arena_.memory()})->status().fallback_reason;
  ASSERT_TRUE(reason.starts_with("there is no GPU \"99\"; choose from 0 (GPU-")) << reason;
  EXPECT_EQ(find_gpu(reason.substr(reason.find("GPU-"), 40)), 0);
}

}  // namespace
}  // namespace gfraid::codec
