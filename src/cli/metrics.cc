#include "cli/metrics.h"

#include <fmt/core.h>

#include <map>
#include <ratio>
#include <string_view>

#include "base/text.h"

namespace gfraid::cli {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string escaped;
  for (const char c : printable(value)) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

// The format wants all the samples of a metric together, under one heading.
class Metrics {
 public:
  template <class Number>
  void add(std::string_view name, std::string_view help, const std::string& labels, Number value) {
    std::string& family = families_[name];
    if (family.empty()) {
      family = fmt::format("# HELP gfraid_{0} {1}\n# TYPE gfraid_{0} {2}\n", name, help,
                           name.ends_with("_total") ? "counter" : "gauge");
    }
    family += fmt::format("gfraid_{}{{{}}} {}\n", name, labels, value);
  }

  std::string text() const {
    std::string all;
    for (const auto& family : families_) all += family.second;
    return all;
  }

 private:
  std::map<std::string_view, std::string> families_;
};

void add_health(Metrics& metrics, const Report& report, const std::string& array) {
  for (const char* state : {"healthy", "degraded", "failed", "stopped"}) {
    metrics.add("state", "1 for the state that the array is in.", array + label(",state", state),
                report.state == state ? 1 : 0);
  }
  uint64_t lost_bytes = 0;
  for (const ByteRange& range : report.lost_ranges) lost_bytes += range.length;
  metrics.add("can_lose_members", "How many more members may be lost.", array, report.can_lose);
  metrics.add("stalled", "1 while clients wait for the members.", array,
              report.stall.empty() ? 0 : 1);
  metrics.add("size_bytes", "The size of the volume.", array, report.size_bytes);
  if (report.used_bytes) {
    metrics.add("used_bytes", "The part of the volume that holds data.", array, *report.used_bytes);
  }
  if (report.used_bytes) {
    metrics.add("checksummed_bytes", "The used part of the volume that has checksums.", array,
                report.checksums ? report.checksums->covered_bytes.value_or(0) : 0);
  }
  if (report.initialized) {
    metrics.add("initialized", "1 if the unused space is fit for Linux md.", array,
                *report.initialized ? 1 : 0);
  }
  if (report.stopped_cleanly) {
    metrics.add("stopped_cleanly", "0 if it is stopped because of a crash.", array,
                *report.stopped_cleanly ? 1 : 0);
    metrics.add("can_start", "0 if it is stopped, and lacks members.", array,
                report.can_start == true ? 1 : 0);
  }
  metrics.add("lost_bytes", "Bytes that read as errors.", array, lost_bytes);

  const ScrubReport& scrub = report.scrub;
  metrics.add("scrub_finished_timestamp_seconds", "When the last scrub finished, or 0.", array,
              scrub.finished_unix_time);
  metrics.add("scrub_damaged_blocks", "Found by the latest scrub.", array, scrub.damaged_blocks);
  metrics.add("scrub_healed_blocks", "Healed by the latest scrub.", array, scrub.healed_blocks);
  metrics.add("scrub_undecided_rows", "Left alone by the latest scrub.", array,
              scrub.undecided_rows);
  metrics.add("scrub_unchecked_rows", "Not checked by the latest scrub, for want of parity.", array,
              scrub.unchecked_rows);
  metrics.add("damaged_rows", "On record as damaged or in doubt.", array, report.damage.rows);
}

void add_work(Metrics& metrics, const Report& report, const std::string& array) {
  constexpr std::string_view kCoded = "Input bytes coded since the start.";
  metrics.add("gpu_active", "1 while a GPU is in use.", array, report.backend == "gpu" ? 1 : 0);
  metrics.add("coded_bytes_total", kCoded, array + label(",backend", "gpu"), report.gpu_bytes);
  metrics.add("coded_bytes_total", kCoded, array + label(",backend", "cpu"), report.cpu_bytes);
  metrics.add("client_written_bytes_total", "Written to the volume since the start.", array,
              report.client_bytes_written);
  metrics.add("member_written_bytes_total", "Written to the members since the start.", array,
              report.member_bytes_written);
  metrics.add("worker_restarts_total", "Workers that died and were replaced.", array,
              report.worker_restarts);
  if (!report.task) return;
  const std::string task = array + label(",kind", report.task->kind);
  metrics.add("task_done_bytes", "Done on each member.", task, report.task->done_bytes);
  metrics.add("task_size_bytes", "To do on each member, in all.", task, report.task->total_bytes);
  metrics.add("task_paused", "1 while the task is paused.", task, report.task->paused ? 1 : 0);
}

void add_member(Metrics& metrics, const MemberReport& member, const std::string& array) {
  const std::string labels = array +
                             label(",slot", member.slot ? std::to_string(*member.slot) : "") +
                             label(",uuid", member.uuid) + label(",path", member.path);
  metrics.add("member_state", "1, with the member's state as a label.",
              labels + label(",state", member.state), 1);
  for (const char* health : {"good", "slow", "failing"}) {
    metrics.add("member_health", "1 for the health that the member is in.",
                labels + label(",health", health), member.health == health ? 1 : 0);
  }
  metrics.add("member_reads_total", "Reads that succeeded.", labels, member.reads);
  metrics.add("member_writes_total", "Writes and flushes that succeeded.", labels, member.writes);
  metrics.add("member_device_read_bytes_total", "The bytes of those reads.", labels,
              member.read_bytes);
  metrics.add("member_device_written_bytes_total", "The bytes of those writes.", labels,
              member.written_bytes);
  metrics.add("member_read_seconds_total", "The time that those reads took.", labels,
              static_cast<double>(member.read_microseconds) / std::micro::den);
  metrics.add("member_write_seconds_total", "The time that those writes and flushes took.", labels,
              static_cast<double>(member.write_microseconds) / std::micro::den);
  metrics.add("member_read_errors_total", "Reads that failed.", labels, member.read_errors);
  metrics.add("member_write_errors_total", "Writes that failed.", labels, member.write_errors);
  metrics.add("member_corrupt_blocks_total", "Blocks that were silently wrong.", labels,
              member.corrupt_blocks);
}

}  // namespace

std::string metrics_of(std::span<const Report> reports) {
  Metrics metrics;
  for (const Report& report : reports) {
    const std::string array = label("array", report.name);
    add_health(metrics, report, array);
    if (report.pid != 0) add_work(metrics, report, array);
    for (const MemberReport& member : report.members) add_member(metrics, member, array);
  }
  return metrics.text();
}

}  // namespace gfraid::cli
