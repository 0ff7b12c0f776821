#include "gfraid/codec.h"

#include <atomic>
#include <stdexcept>
#include <utility>

#include "codec/batcher.h"
#include "codec/device.h"
#include "codec/keeper.h"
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
  GpuCodec(StartedDevice started, const DeviceOpener& open_device, const CodecOptions& options)
      : memory_(options.memory),
        deadline_(options.deadline),
        routed_(options.backend == Backend::automatic),
        router_(started.round_trip, options.callers),
        batcher_(std::make_shared<Batcher>(std::move(started.device), options,
                                           [this](Load load, auto launched) {
                                             if (routed_)
                                               router_.gpu_coded(load, launched, Clock::now());
                                           })),
        keeper_(std::make_shared<Keeper>(batcher_, open_device, options, [this](bool was_prompt) {
          router_.note_probe(was_prompt);
        })) {}

  // Not part of the constructor, so that the destructor stops the threads if one fails to start.
  void start() {
    batcher_->start();
    if (routed_) keeper_->start();
  }

  ~GpuCodec() override {
    const bool device_is_free = keeper_->stop();
    batcher_->stop();
    const std::shared_ptr<Device> device = batcher_->device();
    if (!device || !device_is_free || !batcher_->status().gpu_active) return;
    try {
      call_with_deadline("closing the GPU", deadline_, [device] { device->close(); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // Nothing is in flight, so all that is lost is what the driver holds until the process ends.
    }
  }

  bool submit(Batch& batch, Urgency urgency) override {
    const std::span<const Job> jobs = batch.jobs();
    check_jobs(jobs);
    const Load load = load_of(jobs);
    const bool fits_gpu = load.bytes > 0 && load.sums <= Device::kMaxSums &&
                          !(routed_ && Router::is_small(load, urgency)) &&
                          lie_within(jobs, memory_);
    if (fits_gpu && routed_) return route(batch, jobs, load, urgency);
    if (fits_gpu && batcher_->submit(batch, jobs, load, urgency)) return false;
    run_on_cpu(jobs, load);
    return true;
  }

  CodecStatus status() const override {
    CodecStatus status = batcher_->status();
    status.cpu_bytes += cpu_bytes_.load();
    if (status.gpu_active) {
      status.fallback_reason = keeper_->refusal();
      status.gpu_active = status.fallback_reason.empty();
    }
    return status;
  }

 private:
  // True if the batch ran at once.
  bool route(Batch& batch, std::span<const Job> jobs, Load load, Urgency urgency) {
    keeper_->note_work(load.bytes);
    const Clock::time_point start = Clock::now();
    if (router_.choose_gpu(load, urgency, start)) {
      if (batcher_->submit(batch, jobs, load, urgency)) return false;
      router_.gpu_refused(load, start);
    }
    run_on_cpu(jobs, load);
    router_.cpu_coded(load, start, Clock::now());
    return true;
  }

  void run_on_cpu(std::span<const Job> jobs, Load load) {
    run_with_isal(jobs);
    cpu_bytes_.fetch_add(load.bytes, std::memory_order_relaxed);
  }

  const std::span<std::byte> memory_;
  const std::chrono::milliseconds deadline_;
  const bool routed_;
  Router router_;
  const std::shared_ptr<Batcher> batcher_;
  const std::shared_ptr<Keeper> keeper_;
  std::atomic<uint64_t> cpu_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Codec> open_codec_on(const DeviceOpener& open_device, const CodecOptions& options) {
  test_isal();
  if (options.backend == Backend::cpu) return std::make_unique<CpuCodec>("");
  try {
    StartedDevice started = start_device(open_device, options);
    auto codec = std::make_unique<GpuCodec>(std::move(started), open_device, options);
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
