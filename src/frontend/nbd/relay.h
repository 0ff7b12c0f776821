// Stands between the kernel's nbd driver and the workers, so that the driver sees one connection
// that never breaks. It keeps each request until its whole reply has come, and sends the next
// worker those that the last has left unanswered.
//
// The driver could reconnect by itself, but resends a request only when that times out, and fails
// one whose reply is cut short.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "base/file_descriptor.h"

namespace gfraid::nbd {

class Relay {
 public:
  explicit Relay(FileDescriptor driver);
  // Passes on the replies that have come, and hangs up on the driver.
  ~Relay();

  // Takes the place of the last worker's connection. Blocks while it sends what is unanswered.
  void connect(FileDescriptor worker);

 private:
  struct Request {
    std::unique_ptr<std::byte[]> bytes;
    size_t size = 0;
    size_t reply_data_bytes = 0;  // If it succeeds.
  };

  void forward_requests();
  void forward_replies();
  bool await_room();
  std::shared_ptr<const Request> find(uint64_t cookie);
  void forget(uint64_t cookie);
  void disconnect();

  const FileDescriptor driver_;

  std::mutex sending_;  // Held to send to the worker, and to change it.
  FileDescriptor worker_;

  std::mutex mutex_;                                               // Guards the next three.
  std::map<uint64_t, std::shared_ptr<const Request>> unanswered_;  // By cookie.
  size_t unanswered_bytes_ = 0;
  bool is_ending_ = false;
  std::condition_variable has_changed_;

  std::thread replies_;
  std::thread requests_;
};

}  // namespace gfraid::nbd
