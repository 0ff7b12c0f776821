// What every model of a disk has in common. A model holds no bytes and reads no clock: it is told
// of requests, and works out when each is answered.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>

namespace gfraid::modelled {

// In modelled time.
using Seconds = double;
inline constexpr Seconds kNever = std::numeric_limits<Seconds>::infinity();

struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// The values are the letters of the trace.
enum class Operation : char {
  read = 'R',
  write = 'W',
  fua_write = 'U',
  write_and_flush = 'D',  // What stands in for FUA on a disk that lacks it.
  flush = 'F',
};

struct Request {
  Operation operation = Operation::read;
  Extent bytes;
  Seconds arrival = 0;
  size_t disk = 0;
  void* tag = nullptr;  // The caller's own.
};

// By the time at which each is due.
using Answers = std::multimap<Seconds, Request>;

class DiskModel {
 public:
  explicit DiskModel(Answers& answers) : answers_(answers) {}
  virtual ~DiskModel() = default;

  // Every step up to the request's arrival must have been taken.
  virtual void submit(const Request& request) = 0;

  // When the disk next does something of its own accord, which `step` then does.
  virtual Seconds next_step() const { return kNever; }
  virtual void step() {}

  // From now on, everything takes this many times as long as on a healthy disk.
  void set_slowness(double factor) { slowness_ = factor; }

  Seconds busy_time() const { return busy_time_; }
  int64_t seeks() const { return seeks_; }

 protected:
  // Answers once the request's bytes have crossed the link.
  void answer(const Request& request, Seconds ready, double link_bytes_per_second) {
    link_free_ = std::max(link_free_, ready) + transfer_time(request.bytes, link_bytes_per_second);
    answers_.emplace(link_free_, request);
  }

  Seconds transfer_time(Extent bytes, double bytes_per_second) const {
    return slowness_ * static_cast<double>(bytes.size()) / bytes_per_second;
  }

  double slowness_ = 1;
  Seconds link_free_ = 0;
  Seconds busy_time_ = 0;
  int64_t seeks_ = 0;

 private:
  Answers& answers_;
};

}  // namespace gfraid::modelled
