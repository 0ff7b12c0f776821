// The replies of one connection, sent in the order in which they became ready, many to a system
// call and straight from the pool's buffers.
//
// No reply holds those buffers for longer than kPatience. When a client falls that far behind, its
// replies give them up, and their data is read again, a little at a time, as the client takes it.
// That is sound because a read may return any value that a sector had while it was in flight.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "base/semaphore.h"
#include "base/signal.h"
#include "frontend/nbd/protocol.h"
#include "frontend/nbd/stream.h"
#include "frontend/segments.h"
#include "frontend/volume.h"

namespace gfraid::nbd {

class ReplyQueue {
 public:
  ReplyQueue(Stream& stream, Volume& volume) : stream_(stream), volume_(volume) {}

  // Holds the permit `place` until the reply is sent. `data` is what a successful read returns.
  void push(ReplyHead head, Permit place, Payload data = {});

  // Sends replies, or drops them once the client is gone, until the queue is closed and empty.
  Task<> run();
  void close();
  bool client_gone() const { return client_gone_; }

 private:
  struct Reply {
    ReplyHead head;
    Permit place;
    Instant deadline;
    uint64_t data_offset;
    uint32_t data_bytes;
    Payload data;

    size_t bytes() const { return head.bytes().size() + data_bytes; }
  };

  Task<bool> send_promptly();
  Task<bool> send_slowly();
  Task<bool> send_data_again(const Reply& reply, uint32_t done_bytes);

  Stream& stream_;
  Volume& volume_;
  std::deque<Reply> replies_;
  size_t front_sent_bytes_ = 0;
  Segments outgoing_;
  Signal changed_;
  bool client_slow_ = false;
  bool client_gone_ = false;
  bool closed_ = false;
};

}  // namespace gfraid::nbd
