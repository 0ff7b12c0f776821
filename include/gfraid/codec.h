// The codec applies matrices to buffers, on an NVIDIA GPU or with ISA-L, with the same result.
// It does no I/O. Every method may be called from any thread.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "gfraid/matrix.h"

namespace gfraid {

// A matrix with the tables that the backends need. Immutable, and not tied to one codec. Making one
// costs microseconds, so cache those that are used again.
class Transform;
std::shared_ptr<const Transform> make_transform(const Matrix& matrix);

inline constexpr size_t kJobAlignmentBytes = 64;
inline constexpr size_t kSummedBlockBytes = 4096;

enum class Output {
  products,  // One output for each row.
  // One output, of one byte: 0 if every product is all zeros, and else 1. The products are never
  // stored, so this is the fast way to check a stripe with its verify_matrix().
  verdict,
};

// One application of a matrix. Pointers and length are multiples of kJobAlignmentBytes. No output
// overlaps an input or another output.
struct Job {
  const Transform* transform = nullptr;
  std::span<const std::byte* const> inputs;  // One for each column.
  std::span<std::byte* const> outputs;
  size_t length_bytes = 0;
  Output output = Output::products;
  // If set, the same pass stores the CRC-32C of every block of every input, and then of every
  // output but a verdict, at sums[buffer * block_count() + block]. The length must be a multiple of
  // kSummedBlockBytes. The sums may lie in any memory, and the GPU never writes there.
  uint32_t* sums = nullptr;

  // How many buffers `outputs` must hold, and the size of each. `transform` must be set.
  size_t output_count() const;
  size_t output_bytes() const { return output == Output::verdict ? 1 : length_bytes; }

  // How many words `sums` must hold, or 0 if it is not set.
  size_t sum_count() const { return sums == nullptr ? 0 : summed_buffers() * block_count(); }
  size_t summed_buffers() const {
    return inputs.size() + (output == Output::verdict ? 0 : outputs.size());
  }
  size_t block_count() const { return length_bytes / kSummedBlockBytes; }
};

enum class Urgency {
  bulk,        // Throughput and free cores matter most.
  urgent,      // Latency matters most: a request is waiting for this result.
  background,  // As bulk, and it may be held for a few milliseconds so that launches are few.
};

// Jobs that finish together; they may differ in matrix and length. The batch, and all that its
// jobs point to, must stay valid until it has finished.
class Batch {
 public:
  virtual std::span<const Job> jobs() = 0;

  // The GPU failed or overran its deadline, and may yet write to the outputs at any later time.
  // Point the jobs at other outputs, and neither use nor free the old ones again. The CPU then
  // redoes the batch. Called at most once, on a thread of the codec's.
  virtual void replace_outputs() = 0;

  // The outputs are ready. Called once, on a thread of the codec's, and must not block.
  virtual void finished() = 0;

 protected:
  ~Batch() = default;
};

enum class Backend {
  automatic,  // Each batch goes where it costs least: in time, in cores, and to the GPU's other
              // users.
  gpu,        // Every batch goes to the GPU, for as long as the GPU works.
  cpu,
};

struct CodecOptions {
  Backend backend = Backend::automatic;
  // A CUDA device number, or a UUID as `nvidia-smi -L` prints it.
  std::string gpu = "0";
  // The memory that the GPU may work on: page-aligned, and mapped for as long as the codec lives
  // (for ever, once replace_outputs was called). Jobs with a buffer elsewhere run on the CPU.
  std::span<std::byte> memory;
  // How long the GPU may spend on a batch. After that, the CPU does this and all later batches.
  std::chrono::milliseconds deadline{2000};
  // Called at most once, on a thread of the codec's, if a working GPU is lost.
  std::function<void(const std::string& reason)> on_gpu_lost;
  // How long open_codec waits for the GPU to start, and again for it to pin the memory.
  std::chrono::milliseconds startup_deadline{20000};
  // How many threads submit batches. With more of them, Backend::automatic starts sooner to code on
  // the submitting thread when the GPU falls behind.
  size_t callers = 1;
  // For a program that has no CUDA work of its own. The codec then makes itself a lean context, and
  // leaves the primary one alone. Backend::automatic does not use a GPU in an exclusive compute
  // mode, since that context would shut other programs out.
  bool own_context = false;
  // With own_context, Backend::automatic gives up the context and its memory after one to two times
  // this long with next to no work, and makes another when there is some. Zero for never.
  std::chrono::milliseconds give_back_after{10000};
};

struct CodecStatus {
  bool gpu_active = false;  // Also while the GPU has been given back for want of work.
  std::string gpu_name;
  std::string fallback_reason;  // Why the GPU is not active; empty if it is, or was not asked for.
  uint64_t gpu_bytes = 0;       // Input bytes coded, by each backend.
  uint64_t cpu_bytes = 0;
};

class Codec {
 public:
  // Every batch must have finished. Does not wait for a GPU that hangs. Not to be called on a
  // thread of the codec's.
  virtual ~Codec() = default;

  // Starts a batch, which cannot fail. Returns true if it ran at once on the calling thread, in
  // which case finished() is not called.
  [[nodiscard]] virtual bool submit(Batch& batch, Urgency urgency) = 0;

  virtual CodecStatus status() const = 0;
};

// Each backend must first agree with a plain reference. Throws std::runtime_error, with the cause,
// if ISA-L does not, or if Backend::gpu was asked for and no GPU does.
std::unique_ptr<Codec> open_codec(const CodecOptions& options);

}  // namespace gfraid
