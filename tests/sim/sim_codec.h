#pragma once

#include "gfraid/codec.h"
#include "sim/world.h"

namespace gfraid::sim {

// The real CPU codec, behind a GPU that answers late, and may hang and then write garbage.
class SimCodec final : public Codec {
 public:
  explicit SimCodec(World& world) : world_(world) {}

  bool has_gpu = false;
  uint64_t hangs = 0;

  bool submit(Batch& batch, Urgency urgency) override;
  CodecStatus status() const override { return {.cpu_bytes = coded_bytes_}; }

 private:
  void hang(Batch& batch);

  World& world_;
  uint64_t coded_bytes_ = 0;
};

}  // namespace gfraid::sim
