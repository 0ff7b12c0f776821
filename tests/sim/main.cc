// gfraid-sim: the real engine on simulated disks. See docs/testing.md.
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "sim/simulation.h"
#include "sim/weather.h"

namespace {

using namespace gfraid;

constexpr int kUsageError = 64;
constexpr const char* kUsage =
    "Usage: gfraid-sim [--cuts COUNT] [--faults COUNT] [--from SEED]\n"
    "           run seed after seed until that many power cuts and passing faults\n"
    "       gfraid-sim --seed SEED\n"
    "           replay one seed, with its log\n";

std::array<char, 80> replay_advice;

void advise_replay(int /*signal*/) {
  const std::string_view advice(replay_advice.data());
  _exit(write(STDERR_FILENO, advice.data(), advice.size()) < 0 ? 2 : 1);
}

bool parse(std::string_view text, uint64_t& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

}  // namespace

int main(int argc, char** argv) {
  uint64_t seed = 1;
  uint64_t cuts = 0;
  uint64_t faults = 0;
  bool is_valid = argc > 1 && argc % 2 == 1;
  for (int i = 1; i + 1 < argc; i += 2) {
    const std::string_view flag = argv[i];
    is_valid &= flag == "--cuts" || flag == "--faults" || flag == "--from" || flag == "--seed";
    is_valid &= parse(argv[i + 1], flag == "--cuts" ? cuts : flag == "--faults" ? faults : seed);
  }
  if (!is_valid) {
    std::fputs(kUsage, stderr);
    return kUsageError;
  }

  log::set_level(cuts + faults == 0 ? log::Level::debug : log::Level::off);
  for (const int signal : {SIGABRT, SIGSEGV}) std::signal(signal, advise_replay);
  sim::Tally tally;
  do {
    std::snprintf(replay_advice.data(), replay_advice.size(),
                  "replay with: gfraid-sim --seed %llu\n", static_cast<unsigned long long>(seed));
    sim::simulate(seed++, tally);
  } while (tally[sim::kPowerCuts] < cuts || tally[sim::kPassingFaults] < faults);

  for (const auto& [what, count] : tally) {
    std::printf("%10llu  %s\n", static_cast<unsigned long long>(count), what.c_str());
  }
  std::puts("no violation");
  return EXIT_SUCCESS;
}
