// Seeded random requests on several NBD connections at once. No two that are in flight overlap, so
// the order in which they begin is the order in which they reach each sector.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "support/nbd_client.h"

namespace gfraid::test {

struct Request {
  enum class Kind : uint32_t { read, write, zero, trim, flush };

  Kind kind = Kind::flush;
  uint32_t flags = 0;  // libnbd's.
  uint64_t offset = 0;
  uint64_t length = 0;
  uint64_t seed = 0;

  // What a write, a zeroing or a trim puts there.
  std::string bytes() const;
  // Returns what a read found. Throws Error if it fails.
  std::string send(const NbdClient& client) const;
};

struct Traffic {
  std::string socket_path;
  uint64_t stripe_bytes = 0;
  uint64_t seed = 0;
  uint64_t requests = UINT64_MAX;

  // Calls `handler` for each request, from one thread for each connection. Ends early, and throws
  // the same, if that throws.
  void run(const std::function<void(const NbdClient&, const Request&)>& handler) const;
};

}  // namespace gfraid::test
