// gfraid-bench. Each subcommand turns its options into a Report.
#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>

#include "array_bench.h"
#include "base/exit_code.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "codec_bench.h"

namespace gfraid::bench {
namespace {

constexpr uint64_t kFileVolumeBytes = kGiB;
constexpr uint64_t kFreeVolumeBytes = 16 * kGiB;

Shape parse_shape(const std::string& text) {
  Shape shape{};
  const char* end = text.data() + text.size();
  const char* plus = std::from_chars(text.data(), end, shape.k).ptr;
  if (*plus != '+' || std::from_chars(plus + 1, end, shape.m).ptr != end || shape.k < 2 ||
      shape.k > kMaxDataChunks || shape.m < 1 || shape.m > kMaxParityChunks) {
    throw CLI::ValidationError("--shape", text + " is not K+M, with K 2 to 64 and M 1 to 8");
  }
  return shape;
}

template <class Number>
CLI::Option* add_size(CLI::App& command, const char* name, Number& bytes, const char* help) {
  const auto in_bytes = [name](const std::string& text) {
    try {
      return std::to_string(parse_size(text));
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return command.add_option(name, bytes, help)->type_name("SIZE")->transform(in_bytes);
}

// What both subcommands take.
template <class Options, class Size>
void add_common_options(CLI::App& command, Options& options, Size& chunk_bytes, std::string& gpu) {
  const auto set_shapes = [&options](const std::vector<std::string>& texts) {
    options.shapes.clear();
    for (const std::string& text : texts) options.shapes.push_back(parse_shape(text));
  };
  std::string shapes;
  for (const Shape shape : options.shapes) shapes += " " + shape.name();
  command.add_option_function<std::vector<std::string>>(
      "--shape", set_shapes, "Data and parity chunks, as K+M (" + shapes.substr(1) + ")");
  std::vector<size_t> chunk_sizes;
  for (size_t bytes = 4 * kKiB; bytes <= kMiB; bytes *= 2) chunk_sizes.push_back(bytes);
  add_size(command, "--chunk", chunk_bytes, "The size of a chunk (64K)")
      ->check(CLI::IsMember(chunk_sizes));
  command
      .add_option("--seconds", options.seconds,
                  fmt::format("The length of one measurement ({})", options.seconds))
      ->check(CLI::Range(0.0, 3600.0));
  command.add_option("--rounds", options.rounds, "Measurements to take the median of (3)")
      ->check(CLI::Range(1, 1000));
  command.add_option("--gpu", gpu, "A CUDA device number or UUID (0)");
}

CLI::App* add_codec_command(CLI::App& app, CodecBenchOptions& options) {
  CLI::App& command = *app.add_subcommand("codec", "Measure parity on the GPU and with ISA-L");
  add_common_options(command, options, options.chunk_bytes, options.gpu);
  add_size(command, "--memory", options.memory_bytes, "The memory that the chunks lie in (1G)")
      ->check(CLI::Range(kMiB, 128 * kGiB));
  command.add_flag("--routing", options.routing, "Compare cpu, gpu and auto under several loads");
  return &command;
}

CLI::App* add_array_command(CLI::App& app, ArrayBenchOptions& options, std::string& socket) {
  CLI::App& command = *app.add_subcommand("array", "Measure the whole engine");
  TestArrayOptions& array = options.array;
  add_common_options(command, options, array.chunk_bytes, array.engine.gpu);
  command.add_option("--job", options.jobs, "What to measure (all)")
      ->check(CLI::IsMember(ArrayBenchOptions::job_names()));
  command.add_option("--backend", options.backends, "Where parity is computed (auto)")
      ->check(CLI::IsMember({"auto", "gpu", "cpu"}));
  CLI::Option* given = command.add_option(
      "--members", array.paths, "Files or devices that hold only zeros (else files on tmpfs)");
  const auto use_free = [&array] { array.members = MemberKind::free; };
  command.add_flag_callback("--free-members", use_free, "Use members that cost nothing")
      ->excludes(given);
  add_size(command, "--size", array.size_bytes, "The volume's size (1G; 16G on free members)")
      ->check(CLI::Range(kMiB, 1024 * kGiB));
  const auto set_layout = [&array](const std::string& name) {
    array.layout = name == "md" ? Layout::md : Layout::rotating;
  };
  command.add_option_function<std::string>("--layout", set_layout, "As for gfraid create (md)")
      ->check(CLI::IsMember({"md", "rotating"}));
  const auto do_without_sums = [&array] { array.has_checksums = false; };
  command.add_flag_callback("--no-checksums", do_without_sums, "As for gfraid create");
  const auto be_fast = [&array] { array.engine.array.consistency = Consistency::fast; };
  CLI::Option* fast = command.add_flag_callback("--fast", be_fast, "Whole stripes skip the log");
  command.add_flag("--strict")->description("Log whole stripes too, as by default")->excludes(fast);
  command.add_option("--shards", array.engine.shards, "As in the config")
      ->check(CLI::Range(size_t{1}, kMaxShards));
  add_size(command, "--cache-size", array.engine.cache_bytes, "As in the config");
  command.add_option("--clients", options.clients, "Each has its own part of the volume (1)")
      ->check(CLI::Range(1, 64));
  command.add_flag("--nbd", options.over_nbd, "The clients connect over NBD");
  command.add_option("--serve", socket, "Measure nothing: serve NBD on this socket until a signal");
  command.callback([&array] {
    if (!array.paths.empty()) array.members = MemberKind::given;
    if (array.size_bytes != 0) return;
    array.size_bytes = array.members == MemberKind::free ? kFreeVolumeBytes : kFileVolumeBytes;
  });
  return &command;
}

int run(int argc, char** argv) {
  CLI::App app("Benchmarks for gfraid", "gfraid-bench");
  app.require_subcommand(1);
  CodecBenchOptions codec_options;
  ArrayBenchOptions array_options;
  std::string socket;
  CLI::App* codec = add_codec_command(app, codec_options);
  CLI::App* array = add_array_command(app, array_options, socket);
  bool json = false;
  for (CLI::App* command : {codec, array}) command->add_flag("--json", json, "Print JSON");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitDone : kExitUsage;
  }

  log::set_level(log::Level::off);  // The jobs fail members and damage blocks on purpose.
  if (!socket.empty()) {
    serve_test_array(array_options, socket);
    return kExitDone;
  }
  const Report report = *codec ? run_codec_bench(codec_options) : run_array_bench(array_options);
  (json ? print_json : print_table)(report);
  return kExitDone;
}

}  // namespace
}  // namespace gfraid::bench

int main(int argc, char** argv) {
  int code = gfraid::kExitFailed;
  try {
    code = gfraid::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gfraid-bench: %s\n", gfraid::printable(error.what()).c_str());
  }
  return gfraid::exit_promptly(code);
}
