#include "codec_bench.h"

#include <algorithm>

#include "base/buffer_pool.h"
#include "base/error.h"
#include "base/process.h"
#include "base/units.h"
#include "contents.h"
#include "gpu_ceilings.h"

namespace gfraid::bench {
namespace {

// Chunks that are not a power of two apart spare ISA-L conflicts in the cache.
constexpr size_t kPaddingBytes = 4 * kKiB + 256;

class CodecBench {
 public:
  explicit CodecBench(const CodecBenchOptions& options)
      : options_(options),
        pool_(kMiB, divide_up(options.memory_bytes, kMiB)),
        memory_(pool_.memory()) {
    fill_randomly(memory_);
    gpu_ = open(Backend::automatic)->status();
  }

  Report run() {
    Report report;
    report.facts = {
        {"gpu", gpu_.gpu_active ? gpu_.gpu_name : "none (" + gpu_.fallback_reason + ")"},
        {"method",
         fmt::format("GB/s of data; {} KiB chunks scattered over {} MiB; median of {}; "
                     "results checked",
                     options_.chunk_bytes / kKiB, memory_.size() / kMiB, options_.rounds)}};
    report.rows = options_.routing ? measure_routing() : measure_rates();
    return report;
  }

 private:
  struct Traffic {
    size_t chunk_bytes;
    size_t depth;
    Urgency urgency;
  };

  std::unique_ptr<Codec> open(Backend backend) const {
    return open_codec({.backend = backend, .gpu = options_.gpu, .memory = memory_});
  }

  std::vector<Report::Row> measure_rates() {
    const std::vector<Shape>& shapes = options_.shapes;
    std::vector<Samples> samples(shapes.size());
    for (int round = 0; round < options_.rounds; ++round) {
      for (size_t i = 0; i < shapes.size(); ++i) {
        if (gpu_.gpu_active) sample_gpu(shapes[i], samples[i]);
        sample_isal(shapes[i], samples[i]);
      }
    }
    std::vector<Report::Row> rows(shapes.size());
    std::ranges::transform(shapes, samples, rows.begin(), rates_row);
    return rows;
  }

  static Report::Row rates_row(Shape shape, Samples& samples) {
    return {{"shape", "k+m", shape.name()},
            samples.median("link_gb_per_s", "link"),
            samples.median("gpu_encode_gb_per_s", "GPU\nencode"),
            samples.median("gpu_encode_link_percent", "% of\nlink"),
            samples.median("gpu_encode_cores", "cores", 2),
            samples.median("gpu_sums_gb_per_s", "with\nsums"),
            samples.median("gpu_sums_link_percent", "% of\nlink"),
            samples.median("gpu_sums_cores", "cores", 2),
            samples.median("gpu_decode_gb_per_s", "GPU\ndecode"),
            samples.median("gpu_decode_link_percent", "% of\nlink"),
            samples.median("gpu_decode_cores", "cores", 2),
            samples.median("gpu_resident_gb_per_s", "GPU\nresident", 0),
            samples.median("isal_dram_gb_per_s", "ISA-L\nDRAM"),
            samples.median("isal_sums_gb_per_s", "with\nsums"),
            samples.median("isal_cache_gb_per_s", "ISA-L\ncache"),
            samples.median("isal_all_gb_per_s", "ISA-L\nall"),
            samples.median("isal_all_cores", "cores")};
  }

  void sample_gpu([[maybe_unused]] Shape shape, [[maybe_unused]] Samples& samples) {
#if GFRAID_HAVE_CUDA
    const std::unique_ptr<Codec> codec = open(Backend::gpu);
    Workload scattered(memory_, shape, options_.chunk_bytes, options_.chunk_bytes);
    const double link = measure_link(options_.gpu, memory_, options_.seconds).gb_per_s;
    samples.add("link_gb_per_s", link);
    for (const auto& [operation, key] : {std::pair{Operation::encode, std::string("gpu_encode")},
                                         {Operation::encode_with_sums, "gpu_sums"},
                                         {Operation::decode, "gpu_decode"}}) {
      const Rate rate =
          scattered.run_batches(*codec, operation, deep_queue(shape, options_.chunk_bytes),
                                Urgency::bulk, options_.seconds);
      samples.add(key + "_gb_per_s", rate.gb_per_s);
      samples.add(key + "_link_percent", 100 * rate.gb_per_s / link);
      samples.add(key + "_cores", rate.cores);
    }
    const CodecStatus status = codec->status();
    if (!status.gpu_active) throw Error("the GPU failed: {}", status.fallback_reason);

    // Few and long chunks, so that one launch covers the whole memory.
    const size_t long_bytes = round_down(memory_.size() / 8 / (shape.k + shape.m), 512);
    const auto on_resident_copy = [&](std::span<const Job> jobs) {
      return measure_resident(options_.gpu, memory_, jobs, options_.seconds / 4);
    };
    Workload resident(memory_, shape, long_bytes, long_bytes);
    samples.add("gpu_resident_gb_per_s",
                resident.run(Operation::encode, on_resident_copy).gb_per_s);
#endif
  }

  // ISA-L gets the better of two layouts.
  Rate best_isal_rate(Shape shape, int threads, bool one_stripe,
                      Operation operation = Operation::encode) const {
    Rate best;
    for (const size_t pitch : {options_.chunk_bytes, options_.chunk_bytes + kPaddingBytes}) {
      const size_t bytes = one_stripe ? pitch * (shape.k + shape.m) : memory_.size();
      Workload workload(memory_.first(std::min(bytes, memory_.size())), shape, options_.chunk_bytes,
                        pitch);
      const Rate rate = workload.run_isal(operation, threads, options_.seconds / 2);
      if (rate.gb_per_s > best.gb_per_s) best = rate;
    }
    return best;
  }

  void sample_isal(Shape shape, Samples& samples) const {
    samples.add("isal_dram_gb_per_s", best_isal_rate(shape, 1, false).gb_per_s);
    samples.add("isal_sums_gb_per_s",
                best_isal_rate(shape, 1, false, Operation::encode_with_sums).gb_per_s);
    samples.add("isal_cache_gb_per_s", best_isal_rate(shape, 1, true).gb_per_s);
    const Rate all = best_isal_rate(shape, static_cast<int>(usable_cores()), false);
    samples.add("isal_all_gb_per_s", all.gb_per_s);
    samples.add("isal_all_cores", all.cores);
  }

  std::vector<Traffic> traffics(Shape shape) const {
    return {{4 * kKiB, 1, Urgency::urgent},
            {options_.chunk_bytes, 1, Urgency::urgent},
            {options_.chunk_bytes, 8, Urgency::bulk},
            {options_.chunk_bytes, deep_queue(shape, options_.chunk_bytes), Urgency::bulk}};
  }

  std::vector<Report::Row> measure_routing() {
    std::vector<Report::Row> rows;
    for (const Shape shape : options_.shapes) {
      for (const Traffic& traffic : traffics(shape)) {
        rows.push_back(compare_backends(shape, traffic));
      }
    }
    return rows;
  }

  Report::Row compare_backends(Shape shape, const Traffic& traffic) {
    // A run passes over every stripe, and a busy GPU takes milliseconds over each.
    const size_t bytes = 128 * traffic.depth * (shape.k + shape.m) * traffic.chunk_bytes;
    Workload workload(memory_.first(std::min(bytes, memory_.size())), shape, traffic.chunk_bytes,
                      traffic.chunk_bytes);
    Samples samples;
    const auto sample = [&](Backend backend, const std::string& key) {
      const std::unique_ptr<Codec> codec = open(backend);
      const Rate rate = workload.run_batches(*codec, Operation::encode, traffic.depth,
                                             traffic.urgency, options_.seconds);
      const CodecStatus status = codec->status();
      samples.add(key + "_gb_per_s", rate.gb_per_s);
      samples.add(key + "_gpu_percent",
                  100 * double(status.gpu_bytes) / double(status.gpu_bytes + status.cpu_bytes));
    };
    for (int round = 0; round < options_.rounds; ++round) {
      sample(Backend::cpu, "cpu");
      if (gpu_.gpu_active) sample(Backend::gpu, "gpu");
      sample(Backend::automatic, "auto");
    }
    return {{"shape", "k+m", shape.name()},
            {"chunk_bytes", "chunk", double(traffic.chunk_bytes), 0},
            {"depth", "depth", double(traffic.depth), 0},
            {"urgency", "urgency", traffic.urgency == Urgency::bulk ? "bulk" : "urgent"},
            samples.median("cpu_gb_per_s", "cpu", 2),
            samples.median("gpu_gb_per_s", "gpu", 2),
            samples.median("auto_gb_per_s", "auto", 2),
            samples.median("auto_gpu_percent", "% of auto\non the GPU", 0)};
  }

  const CodecBenchOptions& options_;
  BufferPool pool_;
  std::span<std::byte> memory_;
  CodecStatus gpu_;
};

}  // namespace

Report run_codec_bench(const CodecBenchOptions& options) { return CodecBench(options).run(); }

}  // namespace gfraid::bench
