#include "rig.h"

#include <fmt/format.h>

#include <cerrno>
#include <sstream>

#include "base/error.h"

namespace gfraid::modelled {
namespace {

std::vector<Contents> copy_all(const std::vector<Contents>& disks) {
  std::vector<Contents> copies;
  copies.reserve(disks.size());
  for (const Contents& disk : disks) copies.push_back(disk.copy());
  return copies;
}

}  // namespace

Rig::Rig(const RigOptions& options)
    : lacks_fua_(options.lacks_fua),
      lacks_discard_(options.lacks_discard),
      time_(options.clock_file) {
  for (const DiskSpec& disk : options.disks) {
    enclosure_.add(disk.profile, disk.size_bytes);
    contents_.emplace_back(disk.size_bytes);
  }
  if (options.trace_file.empty()) return;
  trace_.open(options.trace_file);
  if (!trace_) throw Error("cannot write {}: {}", options.trace_file, describe_errno(errno));
}

void Rig::submit(size_t disk, Operation operation, Extent bytes, void* tag) {
  if (operation == Operation::fua_write && lacks_fua_) {
    operation = Operation::write_and_flush;
  }
  enclosure_.submit({operation, bytes, time_.now(), disk, tag});
}

std::optional<Request> Rig::take_answered() {
  const Seconds now = time_.now();
  const std::optional<Answer> answer = enclosure_.take_answer(now);
  if (!answer) return std::nullopt;
  const auto& [due, request] = *answer;
  latency_ += due - request.arrival;
  lateness_ += now - due;
  if (trace_.is_open()) {
    trace_ << fmt::format("{:.6f} {:.6f} {} {} {} {}\n", request.arrival, due, request.disk,
                          static_cast<char>(request.operation), request.bytes.begin,
                          request.bytes.size());
  }
  return request;
}

std::string Rig::statistics() {
  std::vector<std::string> disks;
  for (size_t index = 0; index < disk_count(); ++index) {
    const Traffic& traffic = enclosure_.traffic(index);
    const DiskModel& disk = enclosure_.disk(index);
    disks.push_back(
        fmt::format(R"({{"reads":{},"writes":{},"flushes":{},"read_bytes":{},"written_bytes":{},)"
                    R"("seeks":{},"busy_seconds":{}}})",
                    traffic.reads, traffic.writes, traffic.flushes, traffic.read_bytes,
                    traffic.written_bytes, disk.seeks(), disk.busy_time()));
  }
  return fmt::format(
      R"({{"seconds":{},"skipped_seconds":{},"latency_seconds":{},"lateness_seconds":{},)"
      R"("unix_time":{},"disks":[{}]}})"
      "\n",
      time_.now(), time_.skipped(), latency_, lateness_, std::time(nullptr), fmt::join(disks, ","));
}

bool Rig::obey(const std::string& command) {
  std::istringstream words(command);
  std::string verb;
  std::string name;
  words >> verb;
  if (verb == "slowdown") {
    int64_t factor = 0;
    if (!(words >> factor) || factor < 1 || factor > Timekeeper::kMaxSlowdown) return false;
    time_.set_slowdown(factor);
  } else if (verb == "slow") {
    size_t disk = 0;
    double factor = 0;
    if (!(words >> disk >> factor) || disk >= disk_count() || factor <= 0) return false;
    enclosure_.disk(disk).set_slowness(factor);
  } else if (verb == "erase") {
    for (Contents& disk : contents_) disk = Contents(disk.size_bytes());
  } else if (verb == "save") {
    if (!(words >> name)) return false;
    saved_[name] = copy_all(contents_);
  } else if (verb == "restore") {
    if (!(words >> name) || !saved_.contains(name)) return false;
    contents_ = copy_all(saved_[name]);
  } else if (verb != "mark") {
    return false;
  }
  if (trace_.is_open()) {
    trace_ << fmt::format("# {:.6f} {}\n", time_.now(), command.substr(0, command.find('\n')))
           << std::flush;
  }
  return true;
}

}  // namespace gfraid::modelled
