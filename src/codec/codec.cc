#include "gfraid/codec.h"

#include <array>
#include <atomic>
#include <stdexcept>

#include "codec/self_test.h"
#include "codec/transform.h"

namespace gfraid {
namespace codec {
namespace {

constexpr const char* kNoCuda = "this build of gfraid has no CUDA backend";

bool isal_agrees_with_reference() {
  struct alignas(kJobAlignmentBytes) Memory {
    std::array<std::byte, SelfTest::kMemoryBytes> bytes;
  };
  const auto memory = std::make_unique<Memory>();
  const SelfTest test(memory->bytes);
  run_with_isal(test.jobs());
  return test.passed();
}

class CpuCodec final : public Codec {
 public:
  explicit CpuCodec(std::string fallback_reason) : fallback_reason_(std::move(fallback_reason)) {}

  bool submit(Batch& batch, Urgency) override {
    const std::span<const Job> jobs = batch.jobs();
    check_jobs(jobs);
    run_with_isal(jobs);
    cpu_bytes_.fetch_add(input_bytes(jobs), std::memory_order_relaxed);
    return true;
  }

  CodecStatus status() const override {
    return {.fallback_reason = fallback_reason_, .cpu_bytes = cpu_bytes_.load()};
  }

 private:
  const std::string fallback_reason_;
  std::atomic<uint64_t> cpu_bytes_ = 0;
};

}  // namespace
}  // namespace codec

std::unique_ptr<Codec> open_codec(CodecOptions options) {
  static const bool isal_works = codec::isal_agrees_with_reference();
  if (!isal_works) throw std::runtime_error("ISA-L computes wrong parity; reinstall libisal");
  if (options.backend == Backend::gpu) throw std::runtime_error(codec::kNoCuda);
  return std::make_unique<codec::CpuCodec>(options.backend == Backend::cpu ? "" : codec::kNoCuda);
}

}  // namespace gfraid
