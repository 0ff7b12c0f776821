// `iostat`: the difference between two reports.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"

namespace gfraid::cli {
namespace {

using Seconds = std::chrono::duration<double>;

struct Sample {
  Report report;
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

// A count begins again with a new worker, and with a device that comes back.
double growth(uint64_t before, uint64_t now) {
  return static_cast<double>(now >= before ? now - before : now);
}

nlohmann::json quotient(double dividend, double divisor) {
  return divisor > 0 ? nlohmann::json(dividend / divisor) : nlohmann::json();
}

nlohmann::json rates_of(const MemberReport& member, const Report& earlier, double seconds) {
  const auto found = std::ranges::find(earlier.members, member.uuid, &MemberReport::uuid);
  const MemberReport before = found != earlier.members.end() ? *found : MemberReport();
  const auto grown = [&](uint64_t MemberReport::* count) {
    return growth(before.*count, member.*count);
  };
  using M = MemberReport;
  return {{"slot", member.slot ? nlohmann::json(*member.slot) : nlohmann::json()},
          {"path", member.path},
          {"reads_per_second", grown(&M::reads) / seconds},
          {"read_bytes_per_second", grown(&M::read_bytes) / seconds},
          {"read_latency_ms", quotient(grown(&M::read_microseconds) / 1000, grown(&M::reads))},
          {"writes_per_second", grown(&M::writes) / seconds},
          {"written_bytes_per_second", grown(&M::written_bytes) / seconds},
          {"write_latency_ms", quotient(grown(&M::write_microseconds) / 1000, grown(&M::writes))}};
}

nlohmann::json rates_between(const Sample& first, const Sample& second) {
  const double seconds = Seconds(second.time - first.time).count();
  const auto grown = [&](uint64_t Report::* count) {
    return growth(first.report.*count, second.report.*count);
  };
  const double coded_bytes = grown(&Report::gpu_bytes) + grown(&Report::cpu_bytes);
  nlohmann::json rates = {
      {"name", second.report.name},
      {"seconds", seconds},
      {"client_written_bytes_per_second", grown(&Report::client_bytes_written) / seconds},
      {"coded_bytes_per_second", coded_bytes / seconds},
      {"gpu_share", quotient(grown(&Report::gpu_bytes), coded_bytes)}};
  for (const MemberReport& member : second.report.members) {
    rates["members"].push_back(rates_of(member, first.report, seconds));
  }
  return rates;
}

void show_rates(const nlohmann::json& rates) {
  const auto figure = [](const nlohmann::json& value, int digits, double factor = 1) {
    return value.is_null() ? "-" : fmt::format("{:.{}f}", value.get<double>() * factor, digits);
  };
  const auto mib = [&figure](const nlohmann::json& value) { return figure(value, 1, 1.0 / kMiB); };
  const nlohmann::json& share = rates["gpu_share"];
  say("{}: clients write {} MiB/s; {} MiB/s are coded{}", rates["name"].get<std::string>(),
      mib(rates["client_written_bytes_per_second"]), mib(rates["coded_bytes_per_second"]),
      share.is_null() ? "" : fmt::format(", {}% on the GPU", figure(share, 0, 100)));
  std::vector<std::vector<std::string>> rows = {
      {"slot", "reads/s", "MiB/s", "ms", "writes/s", "MiB/s", "ms", "device"}};
  for (const nlohmann::json& member : rates["members"]) {
    rows.push_back({figure(member["slot"], 0), figure(member["reads_per_second"], 0),
                    mib(member["read_bytes_per_second"]), figure(member["read_latency_ms"], 2),
                    figure(member["writes_per_second"], 0), mib(member["written_bytes_per_second"]),
                    figure(member["write_latency_ms"], 2), member["path"]});
  }
  say_table(rows);
}

}  // namespace

ExitCode iostat(const Arguments& arguments) {
  const auto take_sample = [&] {
    return Sample{require_running(arguments.directories, arguments.name)};
  };
  const bool repeats = arguments.seconds > 0;
  const uint64_t count = arguments.count > 0 ? arguments.count : repeats ? ~uint64_t{0} : 1;
  Sample before = take_sample();
  for (uint64_t done = 0; done < count; ++done) {
    std::this_thread::sleep_for(Seconds(repeats ? arguments.seconds : 1));
    Sample now = take_sample();
    const nlohmann::json rates = rates_between(before, now);
    before = std::move(now);
    if (arguments.json) {
      emit_json(rates, true);
    } else {
      if (done > 0) say("");
      show_rates(rates);
    }
  }
  return kExitDone;
}

}  // namespace gfraid::cli
