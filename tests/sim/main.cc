// gfraid-sim: the real engine on simulated disks. See docs/testing.md.
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "sim/bad_day.h"
#include "sim/liars.h"
#include "sim/simulation.h"
#include "sim/variety.h"
#include "sim/weather.h"

namespace {

using namespace gfraid;

constexpr int kUsageError = 64;
constexpr const char* kUsage =
    "Usage: gfraid-sim [--cuts COUNT] [--faults COUNT] [--kills COUNT] [--from SEED]\n"
    "                  [--step STEP] [--flush in-place|log]\n"
    "           run seed after seed until that many power cuts, passing faults and worker kills;\n"
    "           the odd seeds have the default settings; without --flush, starts take either mode\n"
    "       gfraid-sim --repairs COUNT [--from SEED]\n"
    "           run bad days, with rot and clones, until that many repair commands\n"
    "       gfraid-sim --corruptions COUNT [--from SEED]\n"
    "           run arrays with checksums on disks that lie, until that many corruptions\n"
    "       gfraid-sim --reshapes COUNT [--from SEED] [--flush in-place|log]\n"
    "           run arrays that grow and change their layout, until that many power cuts in a "
    "pass\n"
    "       gfraid-sim [--repairs 1 | --corruptions 1 | --reshapes 1] [--flush MODE] --seed SEED\n"
    "           replay one seed, with its log\n";

struct Request {
  uint64_t seed = 1;
  uint64_t step = 1;
  uint64_t cuts = 0;
  uint64_t faults = 0;
  uint64_t kills = 0;
  uint64_t repairs = 0;
  uint64_t corruptions = 0;
  uint64_t reshapes = 0;
  std::optional<FlushMode> flush;
  std::string flush_option;  // As it was typed.
  bool is_replay = false;
};

std::array<char, 80> replay_advice;

void advise_replay(int /*signal*/) {
  const std::string_view advice(replay_advice.data());
  _exit(write(STDERR_FILENO, advice.data(), advice.size()) < 0 ? 2 : 1);
}

bool parse(std::string_view text, uint64_t& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

std::optional<Request> parse_request(int argc, char** argv) {
  if (argc == 1 || argc % 2 == 0) return std::nullopt;
  Request request;
  const std::map<std::string_view, uint64_t*> values = {
      {"--cuts", &request.cuts},        {"--faults", &request.faults},
      {"--kills", &request.kills},      {"--repairs", &request.repairs},
      {"--from", &request.seed},        {"--step", &request.step},
      {"--seed", &request.seed},        {"--corruptions", &request.corruptions},
      {"--reshapes", &request.reshapes}};
  for (int i = 1; i < argc; i += 2) {
    const std::string_view value = argv[i + 1];
    if (argv[i] == std::string_view("--flush") && (value == "log" || value == "in-place")) {
      request.flush = value == "log" ? FlushMode::log : FlushMode::in_place;
      request.flush_option = fmt::format("--flush {} ", value);
      continue;
    }
    const auto flag = values.find(argv[i]);
    if (flag == values.end() || !parse(value, *flag->second)) return std::nullopt;
    request.is_replay |= flag->first == "--seed";
  }
  const std::array campaigns = {
      request.repairs > 0, request.corruptions > 0,
      request.cuts + request.faults + request.kills + request.reshapes > 0 || request.flush};
  return std::ranges::count(campaigns, true) <= 1 ? std::optional(request) : std::nullopt;
}

bool is_met(const Request& request, sim::Tally& tally) {
  if (request.is_replay) return true;
  if (request.repairs > 0) return tally[sim::kRepairCommands] >= request.repairs;
  if (request.corruptions > 0) return tally[sim::kCorruptions] >= request.corruptions;
  return tally[sim::kPowerCuts] >= request.cuts && tally[sim::kPassingFaults] >= request.faults &&
         tally[sim::kWorkerKills] >= request.kills &&
         tally[sim::kCutsInAReshape] >= request.reshapes;
}

}  // namespace

int main(int argc, char** argv) {
  const std::optional<Request> request = parse_request(argc, argv);
  if (!request) {
    std::fputs(kUsage, stderr);
    return kUsageError;
  }

  const bool repairs = request->repairs > 0;
  log::set_level(request->is_replay ? log::Level::debug : log::Level::off);
  for (const int signal : {SIGABRT, SIGSEGV}) std::signal(signal, advise_replay);
  std::string campaign = repairs ? "--repairs 1 " : request->flush_option;
  if (request->reshapes > 0) campaign += "--reshapes 1 ";
  if (request->corruptions > 0) campaign = "--corruptions 1 ";
  sim::Tally tally;
  uint64_t seed = request->seed;
  do {
    std::snprintf(replay_advice.data(), replay_advice.size(),
                  "replay with: gfraid-sim %s--seed %llu\n", campaign.c_str(),
                  static_cast<unsigned long long>(seed));
    if (repairs) {
      sim::have_a_bad_day(seed, tally);
    } else if (request->corruptions > 0) {
      sim::live_with_liars(seed, tally);
    } else {
      sim::simulate(seed, {request->flush, request->reshapes > 0}, tally);
    }
    seed += request->step;
  } while (!is_met(*request, tally));

  for (const auto& [what, count] : tally) {
    std::printf("%10llu  %s\n", static_cast<unsigned long long>(count), what.c_str());
  }
  if (repairs && !sim::has_enough_variety(tally)) return EXIT_FAILURE;
  std::puts("no violation");
  return EXIT_SUCCESS;
}
