#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "base/executor.h"
#include "base/task.h"
#include "base/units.h"
#include "frontend/segments.h"

namespace gfraid::nbd {

// How long the pool's buffers, which all clients share, may be kept waiting for one client.
inline constexpr Duration kPatience = std::chrono::milliseconds(250);

// While the server is `stopping`, new requests are refused with a shutdown error. Once it is
// `closing`, it no longer waits for clients, and their sockets are shut down for reading.
enum class Phase { serving, stopping, closing };

// A client's socket, on the current reactor, for one receiver and one sender at a time.
//
// What is received passes through a buffer of its own, so that one system call brings in many
// small requests. Large payloads bypass it.
class Stream {
 public:
  static constexpr size_t kBufferBytes = 128 * kKiB;

  Stream(int socket, const std::atomic<Phase>& phase);

  Phase phase() const { return phase_; }

  // Waits until `bytes`, at most kBufferBytes, are buffered. False if they will never come.
  Task<bool> fill(size_t bytes, std::optional<Instant> deadline = std::nullopt);
  size_t buffered_bytes() const { return end_ - begin_; }
  // Removes bytes from the buffer. They stay valid until more is received.
  std::span<const std::byte> take(size_t bytes);
  Task<bool> skip(size_t bytes);

  // Receives until `payload` is full or kPatience has passed, and returns the number of bytes in
  // the whole sectors that arrived. A partial sector stays buffered. Nothing if the client is gone.
  Task<std::optional<uint32_t>> receive(const Payload& payload, uint32_t sector_bytes);

  // Returns the number of bytes sent, which is 0 if there was no room for any before the deadline.
  // Nothing if the client is gone.
  Task<std::optional<size_t>> send_some(Segments& segments, Instant deadline);
  // False if the client is gone, the deadline passes or the server is closing.
  Task<bool> send_all(std::span<const std::byte> bytes, Instant deadline = Instant::max());

  void stop_sending() const;
  void hang_up() const;

 private:
  int socket_;
  const std::atomic<Phase>& phase_;
  std::unique_ptr<std::byte[]> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool expect_payload_ = false;
  Segments incoming_;
};

}  // namespace gfraid::nbd
