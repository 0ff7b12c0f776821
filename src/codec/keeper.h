// Holds the GPU only while there is work for it, under Backend::automatic, and meanwhile finds out
// whether another program is using it.
//
// Its thread alternates between two states. While it *holds* the device, the batcher has that too,
// and the GPU is probed for as long as work keeps coming. While it *rests*, there is no device, and
// the batcher refuses every batch. No batch ever waits for this thread, which may hang in a call.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "codec/batcher.h"

namespace gfraid::codec {

class Keeper : public std::enable_shared_from_this<Keeper> {
 public:
  // Starting a GPU takes a core some tenths of a second. It is done for this much input within a
  // second, and the GPU is kept while there is this much in each CodecOptions::give_back_after.
  static constexpr uint64_t kWorthwhileBytes = uint64_t{256} << 20;

  // Is told the result of each probe.
  using Listener = std::function<void(bool was_prompt)>;

  // `batcher` has a device that `open_device` made.
  Keeper(std::shared_ptr<Batcher> batcher, DeviceOpener open_device, CodecOptions options,
         Listener listener);

  void start();
  // No callback is called afterwards. False if the thread was left behind, because it was still
  // in a call to the device after the options' deadline.
  bool stop();

  // For every batch that is large enough for the GPU, wherever it then runs.
  void note_work(uint64_t bytes);

  // Why the GPU could not be had when it was last wanted. Empty if it could.
  std::string refusal() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  void run();
  void hold(Lock& lock);
  void probe(Lock& lock);
  void rest(Lock& lock);
  bool take_gpu(Lock& lock);
  bool wait_for_work(Lock& lock, uint64_t bytes, Clock::time_point until);
  bool is_stopping() const;

  const std::shared_ptr<Batcher> batcher_;
  const DeviceOpener open_device_;
  const CodecOptions options_;
  const Listener listener_;
  std::thread thread_;
  std::promise<void> ended_;

  std::atomic<uint64_t> work_bytes_ = 0;
  std::atomic<uint64_t> wake_at_bytes_ = UINT64_MAX;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  std::string refusal_;
};

}  // namespace gfraid::codec
