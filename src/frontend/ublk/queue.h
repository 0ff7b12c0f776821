#pragma once

#include <cstdint>
#include <span>

#include "base/signal.h"
#include "frontend/request.h"
#include "frontend/segments.h"
#include "frontend/ublk/abi.h"
#include "frontend/volume.h"

namespace gfraid::ublk {

inline constexpr uint16_t kQueueDepth = 128;

// One of a device's queues: a coroutine for each tag, which fetches a request, carries it out and
// commits the result. The kernel ties a queue to one thread, so it runs on one reactor.
class Queue {
 public:
  // `device` is the character device. Throws Error.
  Queue(Volume& volume, DiscardJoiner& discards, int device, uint16_t index);
  Queue(const Queue&) = delete;
  ~Queue();

  // Returns once the kernel has every fetch, with the error of any that it refused.
  Task<Errno> start();
  // Returns once the device is stopped.
  Task<> join() { return tags_.join(); }
  // Returns once no request is being carried out. Later ones stay unanswered, for the next worker.
  // The queue's fetches cannot be ended, so it must then never be destroyed.
  Task<> abandon();

 private:
  void unmap();
  Task<> serve(uint16_t tag);
  Task<Errno> execute(BlockRequest request, uint16_t tag);
  Errno copy_payload(const Payload& payload, Operation operation, uint16_t tag);

  Volume& volume_;
  DiscardJoiner& discards_;  // Shared by the queues of a device.
  int device_;
  uint16_t index_;
  std::span<const ublksrv_io_desc> descriptors_;  // Written by the kernel, one for each tag.
  Segments segments_;
  Errno refusal_ = 0;
  bool is_abandoned_ = false;
  int busy_tags_ = 0;
  Signal is_idle_;
  TaskGroup tags_;
};

}  // namespace gfraid::ublk
