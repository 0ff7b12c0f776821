// A device that carries out plans on the CPU, and fails on cue.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "codec/device.h"
#include "codec/transform.h"

namespace gfraid::codec {

class StandIn final : public Device {
 public:
  // Each may block or throw. Set them while no call is in progress.
  std::function<void()> before_pinning = [] {};
  std::function<void()> before_running = [] {};
  std::function<void()> after_running = [] {};
  std::function<void()> before_closing = [] {};
  std::function<bool()> probe = [] { return true; };
  bool writes_outputs = true;
  uint32_t sum_error = 0;

  std::atomic<int> runs = 0;
  std::atomic<bool> closed = false;

  std::string name() const override { return "stand-in"; }

  void work_on(std::span<std::byte> memory) override {
    before_pinning();
    memory_ = memory.data();
  }

  const uint32_t* run(int worker, std::span<const kernels::LaunchPlan> plans) override {
    ++runs;
    before_running();
    for (const kernels::LaunchPlan& plan : plans) {
      size_t next_sum = plan.first_sum;
      for (uint32_t i = 0; writes_outputs && i < plan.job_count; ++i) {
        for (const uint32_t sum : run_job(plan, plan.jobs[i]))
          sums_[worker].at(next_sum++) = sum ^ sum_error;
      }
    }
    after_running();
    return sums_[worker].data();
  }

  bool answers_promptly() override { return probe(); }

  void close() override {
    before_closing();
    closed = true;
  }

 private:
  // Returns the job's sums, in the kernel's order.
  std::vector<uint32_t> run_job(const kernels::LaunchPlan& plan,
                                const kernels::PlannedJob& planned) const {
    Matrix matrix(planned.rows, planned.columns);
    std::copy_n(&plan.cells[planned.first_cell], matrix.cells().size(), &matrix.at(0, 0));
    const Transform transform(matrix);
    Job job{.transform = &transform,
            .length_bytes = planned.length_lines * kernels::kLineBytes,
            .output = planned.wants_verdict ? Output::verdict : Output::products};
    std::vector<std::byte*> buffers(planned.columns + job.output_count());
    for (size_t i = 0; i < buffers.size(); ++i) {
      buffers[i] = memory_ + plan.buffers[planned.first_buffer + i] * kernels::kLineBytes;
    }
    job.inputs = std::span(buffers).first(planned.columns);
    job.outputs = std::span(buffers).subspan(planned.columns);
    const std::byte before = planned.wants_verdict ? *buffers.back() : std::byte{0};
    std::vector<uint32_t> by_buffer(planned.wants_sums ? job.summed_buffers() * job.block_count()
                                                       : 0);
    job.sums = by_buffer.data();
    run_with_isal({&job, 1});
    if (planned.wants_verdict) *buffers.back() |= before;  // Like the kernel, it never clears one.

    std::vector<uint32_t> by_block(by_buffer.size());
    for (size_t i = 0; i < by_block.size(); ++i) {
      by_block[i] =
          by_buffer[i % job.summed_buffers() * job.block_count() + i / job.summed_buffers()];
    }
    return by_block;
  }

  std::byte* memory_ = nullptr;
  std::array<std::array<uint32_t, kMaxSums>, kWorkers> sums_;
};

inline DeviceOpener opener_of(const std::shared_ptr<StandIn>& device) {
  return [device](const CodecOptions&) { return device; };
}

}  // namespace gfraid::codec
