// Everything behind the file system: the disks' timing, their bytes, the clock and the trace.
#pragma once

#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "contents.h"
#include "enclosure.h"
#include "timekeeper.h"

namespace gfraid::modelled {

struct DiskSpec {
  Profile profile;
  int64_t size_bytes;
};

struct RigOptions {
  std::vector<DiskSpec> disks;
  std::string clock_file;
  std::string trace_file;
  bool lacks_fua = false;
  bool lacks_discard = false;
};

class Rig {
 public:
  explicit Rig(const RigOptions& options);

  bool lacks_discard() const { return lacks_discard_; }
  size_t disk_count() const { return enclosure_.size(); }
  int64_t size_bytes(size_t disk) const { return contents_[disk].size_bytes(); }
  // Bytes move at once, and only the answers wait.
  int contents(size_t disk) const { return contents_[disk].fd(); }
  Timekeeper& time() { return time_; }

  void submit(size_t disk, Operation operation, Extent bytes, void* tag);
  // A request whose answer is due.
  std::optional<Request> take_answered();
  Seconds next_event() const { return enclosure_.next_event(); }

  // The counters, as JSON.
  std::string statistics();
  // "slowdown FACTOR", "slow DISK FACTOR", "erase", "save NAME", "restore NAME" or "mark TEXT".
  // False for anything else.
  bool obey(const std::string& command);

 private:
  const bool lacks_fua_;
  const bool lacks_discard_;
  Timekeeper time_;
  Enclosure enclosure_;
  std::vector<Contents> contents_;
  std::map<std::string, std::vector<Contents>> saved_;
  std::ofstream trace_;
  Seconds latency_ = 0;   // Of all requests, by the model.
  Seconds lateness_ = 0;  // What their answers took on top of that.
};

}  // namespace gfraid::modelled
