// Clients that keep a volume busy for a while.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <random>
#include <span>
#include <vector>

#include "base/reactor.h"
#include "contents.h"
#include "frontend/volume.h"

namespace gfraid::bench {

struct Load {
  bool writes = false;
  bool random = false;
  uint32_t request_bytes = kMiB;
  int depth = 8;  // Requests that each client keeps in flight.
  bool fua = false;
  bool is_one_pass = false;  // It ends with its range, and not at a time.
  // Writes zeros but in the samples, which is what free members give back.
  bool writes_zeros = false;
  uint64_t requests_in_a_round = 1;  // It ends only after a whole number of those.
};

// One client's choice of requests, and its record of how they went. For one thread.
class Client {
 public:
  // It keeps to `range` of the volume, and stops at `end`.
  Client(const Load& load, Contents& contents, Range range, Instant end);

  const Load& load() const { return load_; }
  Contents& contents() const { return contents_; }

  // Every client makes at least one request.
  bool goes_on(Instant now) const;
  uint64_t next_offset();
  // `error` is EBADMSG for a read that returned wrong bytes.
  void finished(uint64_t offset, Duration latency, Errno error);
  void fail(Errno error);

  const std::vector<Duration>& latencies() const { return latencies_; }
  Errno error() const { return error_; }

 private:
  const Load load_;
  Contents& contents_;
  const Range range_;
  const Instant end_;
  std::mt19937_64 random_;
  uint64_t begun_ = 0;
  std::vector<Duration> latencies_;
  Errno error_ = 0;
};

// These run the clients to their end, and flush.

// On the array's own reactors. No byte is copied outside the samples: a write leaves in its buffers
// the random bytes that they have.
void run_in_process(Volume& volume, std::span<Reactor* const> reactors, std::span<Client> clients);
// Each on a thread and a connection of its own. Returns the processor time that those threads took.
Duration run_over_nbd(const std::filesystem::path& socket, std::span<Client> clients);

}  // namespace gfraid::bench
