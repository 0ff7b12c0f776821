// The engine's side of the codec: jobs on pool buffers, which a coroutine can await.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/buffer_pool.h"
#include "base/task.h"
#include "gfraid/codec.h"
#include "stripe/rows.h"

namespace gfraid {

// A matrix applied to some rows of some buffers.
struct Coding {
  std::shared_ptr<const Transform> transform;
  RecycledVector<const Buffer*> inputs;
  RecycledVector<Buffer*> outputs;
  Rows rows = 0;
  Output output = Output::products;
  uint32_t* sums = nullptr;  // As in Job, for one run of `rows` after another.
};

// Caches transforms and runs them on the codec. Each shard has one. See <gfraid/matrix.h> for each
// transform's inputs and outputs.
class Coder {
 public:
  explicit Coder(Codec& codec) : codec_(codec) {}

  std::shared_ptr<const Transform> encoder(const Geometry& geometry);
  std::shared_ptr<const Transform> decoder(std::span<const int> known, std::span<const int> wanted);
  std::shared_ptr<const Transform> updater(int k, std::span<const int> changed,
                                           std::span<const int> parities);
  std::shared_ptr<const Transform> verifier(int k, std::span<const int> present);

  // If the GPU fails meanwhile, the output buffers get new memory and the old is quarantined. So do
  // not keep a pointer into an output across this call.
  Task<> run(const RecycledVector<Coding>& codings, Urgency urgency);
  // Whether every product is all zeros. The codings must not share a row, since they all get
  // `scratch` as their output.
  Task<bool> gives_zeros(RecycledVector<Coding>& codings, Buffer& scratch, Urgency urgency);

 private:
  enum class Kind { decode, update, verify };
  std::shared_ptr<const Transform> transform(Kind kind, int k, std::span<const int> first,
                                             std::span<const int> second);

  Codec& codec_;
  std::map<Positions, std::shared_ptr<const Transform>> transforms_;
};

}  // namespace gfraid
