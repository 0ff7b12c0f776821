// gfraid-bench. Each subcommand turns its options into a Report.
#include <fmt/core.h>
#include <sysexits.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>

#include "base/units.h"
#include "codec_bench.h"
#include "report.h"

namespace gfraid::bench {
namespace {

constexpr int kExitFailed = 2;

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

CLI::App* add_codec_command(CLI::App& app, CodecBenchOptions& options) {
  CLI::App* command = app.add_subcommand("codec", "Measure parity on the GPU and with ISA-L");
  const auto set_shapes = [&options](const std::vector<std::string>& texts) {
    options.shapes.clear();
    for (const std::string& text : texts) options.shapes.push_back(parse_shape(text));
  };
  command->add_option_function<std::vector<std::string>>(
      "--shape", set_shapes, "Data and parity chunks, as K+M (8+2 8+3 16+4 24+6 32+8)");
  std::vector<size_t> chunk_sizes;
  for (size_t bytes = 4 * kKiB; bytes <= kMiB; bytes *= 2) chunk_sizes.push_back(bytes);
  command->add_option("--chunk", options.chunk_bytes, "The size of a chunk (64K)")
      ->transform(CLI::AsSizeValue(false))
      ->check(CLI::IsMember(chunk_sizes));
  command->add_option("--memory", options.memory_bytes, "The memory that they lie in (1G)")
      ->transform(CLI::AsSizeValue(false))
      ->check(CLI::Range(kMiB, 128 * kGiB));
  command->add_option("--seconds", options.seconds, "The length of one measurement (0.2)")
      ->check(CLI::Range(0.0, 3600.0));
  command->add_option("--rounds", options.rounds, "Measurements to take the median of (3)")
      ->check(CLI::Range(1, 1000));
  command->add_option("--gpu", options.gpu, "A CUDA device number or UUID (0)");
  command->add_flag("--routing", options.routing, "Compare cpu, gpu and auto under several loads");
  return command;
}

int run(int argc, char** argv) {
  CLI::App app("Benchmarks for gfraid", "gfraid-bench");
  app.require_subcommand(1);
  bool json = false;
  CodecBenchOptions codec_options;
  CLI::App* codec = add_codec_command(app, codec_options);
  codec->add_flag("--json", json, "Print JSON, not a table");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : EX_USAGE;
  }

  const Report report = run_codec_bench(codec_options);
  (json ? print_json : print_table)(report);
  return 0;
}

}  // namespace
}  // namespace gfraid::bench

int main(int argc, char** argv) {
  try {
    return gfraid::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gfraid-bench: %s\n", error.what());
    return gfraid::bench::kExitFailed;
  }
}
