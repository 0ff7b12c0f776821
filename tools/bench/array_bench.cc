#include "array_bench.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/process.h"
#include "base/text.h"
#include "daemon/config.h"
#include "frontend/frontend.h"
#include "load.h"
#include "workload.h"

namespace gfraid::bench {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr double kLongTaskSeconds = 10;

struct ArrayJob {
  enum class Kind { codec, clients, degraded_clients, rebuild, scrub };

  std::string_view name;
  Kind kind;
  Load load;
};

// In the order in which they run. Free members read at no cost only while the pool is blank.
using Kind = ArrayJob::Kind;
constexpr std::array<ArrayJob, 10> kJobs = {{
    {"codec", Kind::codec},
    {"scrub", Kind::scrub},
    {"rebuild", Kind::rebuild},
    {"degraded-read", Kind::degraded_clients},
    {"read", Kind::clients},
    {"random-read", Kind::clients, {false, true, kBlockBytes, 32}},
    {"write", Kind::clients, {.writes = true}},
    {"write-new", Kind::clients, {.writes = true, .is_one_pass = true}},
    {"random-write", Kind::clients, {true, true, kBlockBytes, 32}},
    {"fua-write", Kind::clients, {true, true, kBlockBytes, 1, true}},
}};

TestArrayOptions with_backend(TestArrayOptions options, const std::string& backend) {
  options.engine.backend = parse_backend(backend);
  return options;
}

const char* describe(MemberKind kind) {
  if (kind == MemberKind::tmpfs) return "files on tmpfs";
  if (kind == MemberKind::given) return "those given";
  return "FREE: they drop writes and read as zeros, except in the sampled stripes. These are the "
         "engine's ceilings, not an array's rates";
}

void finish(std::unique_ptr<TestArray>& array) {
  array->check_contents();
  array->check_parity();
  array.reset();
}

// One row of the report.
class Measurement {
 public:
  Measurement(const ArrayBenchOptions& options, Shape shape, const ArrayJob& job,
              const std::string& backend)
      : options_(options), shape_(shape), job_(job), backend_(backend) {}

  bool runs_on(Shape shape, const std::string& backend) const {
    return shape == shape_ && backend == backend_;
  }

  // Makes the array if it needs one and there is none, and leaves it healthy.
  void sample(std::unique_ptr<TestArray>& array) {
    const TestArrayOptions options = with_backend(options_.array, backend_);
    if (job_.kind == Kind::codec) return sample_codec(options);
    if (!array) array = std::make_unique<TestArray>(options, shape_);
    if (job_.kind == Kind::degraded_clients) array->degrade();
    const CodecStatus before = array->engine().codec_status();
    if (job_.kind == Kind::rebuild || job_.kind == Kind::scrub) {
      sample_task(*array);
    } else {
      sample_clients(*array);
    }
    add_gpu_share(before, array->engine().codec_status());
    if (job_.kind == Kind::degraded_clients) array->rebuild();
    if (drops_checked_bytes() && job_.load.writes && !job_.load.random) finish(array);
  }

  Report::Row row() {
    return {{"shape", "k+m", shape_.name()},
            {"job", "job", std::string(job_.name)},
            {"backend", "backend", backend_},
            samples_.median("gb_per_s", "GB/s", 2),
            samples_.median("requests_per_s", "requests\na second", 0),
            samples_.median("latency_p50_us", "p50\nus", 0),
            samples_.median("latency_p99_us", "p99\nus", 0),
            samples_.median("latency_p999_us", "p99.9\nus", 0),
            samples_.median("cores", "cores", 2),
            samples_.median("member_bytes_per_byte", "member bytes\nfor each byte", 2),
            samples_.median("gpu_percent", "% on\nthe GPU", 0)};
  }

 private:
  // What free members give back must fit the checksums of what was written. So small writes, which
  // read, write zeros. A stream writes only whole stripes, and its array is not used again.
  bool drops_checked_bytes() const {
    return options_.array.members == MemberKind::free && options_.array.has_checksums;
  }

  Load load_for(const VolumeInfo& volume) const {
    Load load = job_.load;
    load.writes_zeros = drops_checked_bytes() && load.random;
    if (drops_checked_bytes() && !load.random) {
      load.requests_in_a_round =
          volume.stripe_bytes / std::gcd(volume.stripe_bytes, load.request_bytes);
    }
    return load;
  }

  void add(Rate rate) {
    samples_.add("gb_per_s", rate.gb_per_s);
    samples_.add("cores", rate.cores);
  }

  void add_gpu_share(const CodecStatus& before, const CodecStatus& after) {
    if (before.gpu_active && !after.gpu_active) {
      throw Error("the GPU failed: {}", after.fallback_reason);
    }
    const auto gpu = double(after.gpu_bytes - before.gpu_bytes);
    const auto cpu = double(after.cpu_bytes - before.cpu_bytes);
    if (gpu + cpu > 0) samples_.add("gpu_percent", 100 * gpu / (gpu + cpu));
  }

  void sample_codec(const TestArrayOptions& options) {
    const BufferPool pool(kMiB, std::clamp(options.size_bytes, 128 * kMiB, kGiB) / kMiB);
    fill_randomly(pool.memory());
    const std::unique_ptr<Codec> codec = open_codec(
        {.backend = options.engine.backend, .gpu = options.engine.gpu, .memory = pool.memory()});
    const CodecStatus before = codec->status();
    Workload workload(pool.memory(), shape_, options.chunk_bytes, options.chunk_bytes);
    add(workload.run_batches(*codec, Operation::encode, deep_queue(shape_, options.chunk_bytes),
                             Urgency::bulk, options_.seconds));
    add_gpu_share(before, codec->status());
  }

  // A task is measured whole. If that is over soon, it was only to warm up.
  void sample_task(TestArray& array) {
    const auto run_task = [&] {
      if (job_.kind == Kind::scrub) return array.scrub();
      array.degrade();
      return array.rebuild();
    };
    const Stopwatch stopwatch;
    const Rate first = run_task();
    add(stopwatch.seconds() < kLongTaskSeconds ? run_task() : first);
  }

  void sample_clients(TestArray& array) {
    RunningArray& engine = array.engine();
    std::optional<TemporaryFolder> folder;
    std::unique_ptr<Frontend> server;
    if (options_.over_nbd) {
      socket_ = folder.emplace(std::filesystem::temp_directory_path()).path() / "nbd.sock";
      server = serve_nbd(engine.volume(), engine.reactors(), {.socket_path = socket_});
    }
    Duration clients_time{};
    run_clients(array, options_.seconds / 4, clients_time);  // To warm up.
    if (job_.load.is_one_pass) {
      for (const Range share : list_shares(engine.volume().info())) array.discard(share);
    }

    const ArrayStatus before = engine.status();
    const Stopwatch stopwatch;
    const std::vector<Client> clients = run_clients(array, options_.seconds, clients_time);
    uint64_t bytes = 0;
    for (const Client& client : clients)
      bytes += client.latencies().size() * job_.load.request_bytes;
    const Rate rate = stopwatch.rate(bytes, Seconds(clients_time).count());
    add(rate);
    samples_.add("requests_per_s", rate.gb_per_s * 1e9 / job_.load.request_bytes);
    if (job_.load.writes) {
      const uint64_t written = engine.status().member_bytes_written - before.member_bytes_written;
      samples_.add("member_bytes_per_byte", double(written) / double(bytes));
    }
    add_latencies(clients);
  }

  void add_latencies(std::span<const Client> clients) {
    std::vector<Duration> latencies;
    for (const Client& client : clients) {
      latencies.insert(latencies.end(), client.latencies().begin(), client.latencies().end());
    }
    std::ranges::sort(latencies);
    for (const auto& [name, permille] : {std::pair{"p50", 500}, {"p99", 990}, {"p999", 999}}) {
      samples_.add(fmt::format("latency_{}_us", name),
                   Seconds(latencies[latencies.size() * permille / 1000]).count() * 1e6);
    }
  }

  // The part of the volume that each client has to itself, in whole requests.
  std::vector<Range> list_shares(const VolumeInfo& volume) const {
    const uint64_t stride = round_down(volume.size_bytes / options_.clients, volume.stripe_bytes);
    const uint64_t bytes =
        round_down(stride, load_for(volume).requests_in_a_round * job_.load.request_bytes);
    if (bytes == 0) throw Error("the volume is too small; raise --size");
    std::vector<Range> shares;
    for (uint64_t at = 0; std::ssize(shares) < options_.clients; at += stride) {
      shares.push_back({at, at + bytes});
    }
    return shares;
  }

  std::vector<Client> run_clients(TestArray& array, double seconds, Duration& clients_time) {
    RunningArray& engine = array.engine();
    const Instant end =
        std::chrono::steady_clock::now() + std::chrono::duration_cast<Duration>(Seconds(seconds));
    std::vector<Client> clients;
    for (const Range share : list_shares(engine.volume().info())) {
      clients.emplace_back(load_for(engine.volume().info()), array.contents(), share, end);
    }
    if (options_.over_nbd) {
      clients_time = run_over_nbd(socket_, clients);
    } else {
      run_in_process(engine.volume(), engine.reactors(), clients);
    }

    for (const Client& client : clients) {
      if (client.error() == EBADMSG) throw Error("wrong result: a read returned other bytes");
      if (client.error() != 0) throw Error("a request failed: {}", describe_errno(client.error()));
    }
    return clients;
  }

  const ArrayBenchOptions& options_;
  const Shape shape_;
  const ArrayJob& job_;
  const std::string& backend_;
  std::filesystem::path socket_;
  Samples samples_;
};

// Each backend in turn runs the jobs on an array of its own. False if it was told to stop.
bool run_round(const ArrayBenchOptions& options, std::span<Measurement> measurements,
               const StopSignal& stop) {
  for (const Shape shape : options.shapes) {
    for (const std::string& backend : options.backends) {
      std::unique_ptr<TestArray> array;
      for (Measurement& measurement : measurements) {
        if (measurement.runs_on(shape, backend) && !stop.wait_for(0ms)) measurement.sample(array);
      }
      if (array) finish(array);
    }
  }
  return !stop.wait_for(0ms);
}

}  // namespace

std::vector<std::string> ArrayBenchOptions::job_names() {
  std::vector<std::string> names(kJobs.size());
  std::ranges::transform(kJobs, names.begin(), &ArrayJob::name);
  return names;
}

Report run_array_bench(const ArrayBenchOptions& options) {
  const StopSignal stop;
  std::vector<Measurement> measurements;
  for (const Shape shape : options.shapes) {
    for (const ArrayJob& job : kJobs) {
      if (std::ranges::count(options.jobs, job.name) == 0) continue;
      for (const std::string& backend : options.backends) {
        measurements.emplace_back(options, shape, job, backend);
      }
    }
  }
  int rounds = 0;
  while (rounds < options.rounds && run_round(options, measurements, stop)) ++rounds;

  Report report;
  report.facts = {
      {"members", describe(options.array.members)},
      {"load", fmt::format("{} {}", count_of(options.clients, "client"),
                           options.over_nbd ? "over NBD, whose cores are left out" : "in process")},
      {"method",
       fmt::format("{} volume; {} chunks; log on; checksums {}; median of {}; results checked",
                   format_size(options.array.size_bytes), format_size(options.array.chunk_bytes),
                   options.array.has_checksums ? "on" : "off", options.rounds)}};
  if (rounds < options.rounds) {
    report.facts.emplace_back("interrupted", fmt::format("in round {}", rounds + 1));
  }
  for (Measurement& measurement : measurements) report.rows.push_back(measurement.row());
  return report;
}

void serve_test_array(const ArrayBenchOptions& options, const std::string& socket) {
  const StopSignal stop;
  TestArrayOptions chosen = with_backend(options.array, options.backends.front());
  // Free members drop what outside clients write, which would then fail its checksums.
  chosen.has_checksums &= chosen.members != MemberKind::free;
  TestArray array(chosen, options.shapes.front());
  RunningArray& engine = array.engine();
  const auto server = serve_nbd(engine.volume(), engine.reactors(), {.socket_path = socket});
  while (!stop.wait_for(1h)) continue;
  server->stop();
  if (engine.reactors()[0]->run(engine.volume().flush()) != 0) throw Error("the array has failed");
  array.check_parity();
}

}  // namespace gfraid::bench
