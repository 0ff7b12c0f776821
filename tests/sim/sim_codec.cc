#include "sim/sim_codec.h"

#include <cstring>

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

void compute(Batch& batch) {
  static const std::unique_ptr<Codec> cpu = open_codec({.backend = Backend::cpu});
  GFRAID_CHECK(cpu->submit(batch, Urgency::urgent));
}

}  // namespace

bool SimCodec::submit(Batch& batch, Urgency /*urgency*/) {
  for (const Job& job : batch.jobs()) coded_bytes_ += job.inputs.size() * job.length_bytes;
  if (!has_gpu || world_.dice.one_in(3)) {
    compute(batch);
    return true;
  }
  world_.after(1us * world_.dice.skewed(5000), [this, &batch] {
    if (world_.dice.one_in(100)) hang(batch);
    compute(batch);
    batch.finished();
  });
  return false;
}

void SimCodec::hang(Batch& batch) {
  ++hangs;
  for (const Job& job : batch.jobs()) {
    for (std::byte* output : job.outputs) {
      world_.after(1us * world_.dice.skewed(20000),
                   [output, length = job.output_bytes()] { std::memset(output, 0x66, length); });
    }
  }
  batch.replace_outputs();
}

}  // namespace gfraid::sim
