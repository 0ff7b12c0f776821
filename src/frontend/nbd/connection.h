// One client, from its handshake to its last reply. Requests are received one at a time, and run
// side by side.
//
// No client can starve another. Each waits for only one buffer allocation at a time, its reads hold
// at most half of the buffers, and buffers wait for it no longer than kPatience. So a slow client
// delays only itself, and after the handshake it is never dropped for being slow.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/semaphore.h"
#include "base/signal.h"
#include "frontend/discard_joiner.h"
#include "frontend/nbd/protocol.h"
#include "frontend/nbd/reply_queue.h"
#include "frontend/nbd/stream.h"
#include "frontend/volume.h"

namespace gfraid::nbd {

inline constexpr size_t kMaxRequestsInFlight = 128;
inline constexpr Duration kHandshakeLimit = std::chrono::seconds(10);

// Whether the client has taken all of it in time, be it a success, a failure or the start of TLS.
Task<bool> shake_hands(Stream& stream, Handshake& handshake, Instant deadline);

class Connection {
 public:
  Connection(Stream& stream, Volume& volume, Terms terms);

  // Serves requests until the client leaves or the server closes, and then finishes those begun.
  Task<> transmit();

 private:
  // A write reaches the volume in one or more parts, and the last to end sends the reply.
  struct Write {
    uint64_t cookie;
    Permit place;
    bool fua;
    unsigned unfinished = 1;  // The parts that are running, and 1 while more are to come.
    Errno error = 0;
  };

  // These return false when the connection is at an end.
  Task<bool> receive_command();
  Task<bool> receive_unwanted(const Command& command, Permit place, Errno answer);
  Task<bool> receive_write(const Command& command, Permit place);

  VolumeInfo info() const;
  size_t window_bytes(const BlockRequest& request) const;
  uint32_t part_bytes(uint64_t offset, uint64_t remaining_bytes) const;

  Task<> read(Command command, Permit place, Payload payload);
  Task<> describe(Command command, Permit place);
  Task<> write_part(std::shared_ptr<Write> write, Payload payload);
  Task<> execute(Command command, Permit place);
  void finish_part(Write& write);

  Stream& stream_;
  Volume& volume_;
  Terms terms_;
  DiscardJoiner discards_;
  Semaphore window_;  // Bounds the requests in flight, and the bytes of the reads among them.
  ReplyQueue replies_;
  TaskGroup requests_;
};

}  // namespace gfraid::nbd
