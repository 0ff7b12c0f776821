#include "gfraid/codec.h"

#include <atomic>
#include <stdexcept>
#include <utility>

#include "codec/batcher.h"
#include "codec/device.h"
#include "codec/planner.h"
#include "codec/router.h"
#include "codec/startup.h"
#include "codec/threads.h"
#include "codec/transform.h"

namespace gfraid::codec {
namespace {

class CpuCodec final : public Codec {
 public:
  explicit CpuCodec(std::string fallback_reason) : fallback_reason_(std::move(fallback_reason)) {}

  bool submit(Batch& batch, Urgency) override {
    const std::span<const Job> jobs = batch.jobs();
    check_jobs(jobs);
    run_with_isal(jobs);
    cpu_bytes_.fetch_add(load_of(jobs).bytes, std::memory_order_relaxed);
    return true;
  }

  CodecStatus status() const override {
    return {.fallback_reason = fallback_reason_, .cpu_bytes = cpu_bytes_.load()};
  }

 private:
  const std::string fallback_reason_;
  std::atomic<uint64_t> cpu_bytes_ = 0;
};

class GpuCodec final : public Codec {
 public:
  GpuCodec(StartedDevice started, const CodecOptions& options)
      : device_(std::move(started.device)),
        memory_(options.memory),
        deadline_(options.deadline),
        routed_(options.backend == Backend::automatic),
        router_(started.round_trip, options.callers),
        batcher_(std::make_shared<Batcher>(device_, options, [this](Load load, auto launched) {
          if (routed_) router_.gpu_coded(load, launched, Clock::now());
        })) {}

  // Not part of the constructor, so that the destructor stops the threads if one fails to start.
  void start() { batcher_->start(); }

  ~GpuCodec() override {
    batcher_->stop();
    if (!batcher_->status().gpu_active) return;
    try {
      call_with_deadline("closing the GPU", deadline_, [device = device_] { device->close(); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // Nothing is in flight, so all that is lost is what the driver holds until the process ends.
    }
  }

  bool submit(Batch& batch, Urgency urgency) override {
    const std::span<const Job> jobs = batch.jobs();
    check_jobs(jobs);
    const Load load = load_of(jobs);
    if (load.bytes < (routed_ ? Router::kSmallBytes : 1) || load.sums > Device::kMaxSums ||
        !lie_within(jobs, memory_)) {
      run_on_cpu(jobs, load);
      return true;
    }
    const Clock::time_point start = Clock::now();
    const bool to_gpu = !routed_ || router_.choose_gpu(load, urgency, start);
    if (to_gpu && batcher_->submit(batch, jobs, load, urgency)) return false;
    run_on_cpu(jobs, load);
    if (!to_gpu) router_.cpu_coded(load, start, Clock::now());
    return true;
  }

  CodecStatus status() const override {
    CodecStatus status = batcher_->status();
    status.cpu_bytes += cpu_bytes_.load();
    return status;
  }

 private:
  void run_on_cpu(std::span<const Job> jobs, Load load) {
    run_with_isal(jobs);
    cpu_bytes_.fetch_add(load.bytes, std::memory_order_relaxed);
  }

  const std::shared_ptr<Device> device_;
  const std::span<std::byte> memory_;
  const std::chrono::milliseconds deadline_;
  const bool routed_;
  Router router_;
  const std::shared_ptr<Batcher> batcher_;
  std::atomic<uint64_t> cpu_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Codec> open_codec_on(const DeviceOpener& open_device, const CodecOptions& options) {
  test_isal();
  if (options.backend == Backend::cpu) return std::make_unique<CpuCodec>("");
  try {
    StartedDevice started = start_device(open_device, options);
    auto codec = std::make_unique<GpuCodec>(std::move(started), options);
    codec->start();
    return codec;
  } catch (const std::runtime_error& error) {
    if (options.backend == Backend::gpu) throw;
    return std::make_unique<CpuCodec>(error.what());
  }
}

}  // namespace gfraid::codec

std::unique_ptr<gfraid::Codec> gfraid::open_codec(const CodecOptions& options) {
  return codec::open_codec_on(codec::open_cuda_device, options);
}
