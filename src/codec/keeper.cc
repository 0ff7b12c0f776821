#include "codec/keeper.h"

#include <utility>

#include "codec/startup.h"
#include "codec/threads.h"

namespace gfraid::codec {
namespace {

using namespace std::chrono_literals;

// A probe takes some tenths of a millisecond from another program.
constexpr Clock::duration kTimeBetweenProbes = 50ms;
constexpr Clock::duration kTimeToShowWork = 1s;
constexpr Clock::time_point kNever = Clock::time_point::max();
// After a refusal, the GPU is left alone for this many times CodecOptions::give_back_after.
constexpr int kRestsAfterRefusal = 6;

// Releases a lock for as long as it lives.
class Unlocked {
 public:
  explicit Unlocked(std::unique_lock<std::mutex>& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  std::unique_lock<std::mutex>& lock_;
};

}  // namespace

Keeper::Keeper(std::shared_ptr<Batcher> batcher, DeviceOpener open_device, CodecOptions options,
               Listener listener)
    : batcher_(std::move(batcher)),
      open_device_(std::move(open_device)),
      options_(std::move(options)),
      listener_(std::move(listener)) {}

void Keeper::start() {
  thread_ = start_thread("gfraid-gpu-keep", [self = shared_from_this()] {
    self->run();
    self->ended_.set_value();
  });
}

bool Keeper::stop() {
  if (!thread_.joinable()) return true;
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (ended_.get_future().wait_for(options_.deadline) == std::future_status::timeout) {
    thread_.detach();
    return false;
  }
  thread_.join();
  return true;
}

void Keeper::note_work(uint64_t bytes) {
  if (work_bytes_.fetch_add(bytes) + bytes < wake_at_bytes_) return;
  const Lock lock(mutex_);
  changed_.notify_one();
}

std::string Keeper::refusal() const {
  const Lock lock(mutex_);
  return refusal_;
}

void Keeper::run() {
  try {
    Lock lock(mutex_);
    while (!stopping_ && batcher_->status().gpu_active) {
      if (batcher_->device() != nullptr) {
        hold(lock);
      } else {
        rest(lock);
      }
    }
  } catch (const std::exception& error) {
    batcher_->report_failure(error.what());
  }
}

// For one period, after which it gives the GPU back if there was little work.
void Keeper::hold(Lock& lock) {
  const bool gives_back = options_.own_context && options_.give_back_after.count() > 0;
  const Clock::time_point end = gives_back ? Clock::now() + options_.give_back_after : kNever;
  const uint64_t enough_bytes = work_bytes_ + kWorthwhileBytes;
  while (wait_for_work(lock, work_bytes_ + 1, end)) {
    probe(lock);
    changed_.wait_for(lock, kTimeBetweenProbes, [this] { return stopping_; });
  }
  if (stopping_ || work_bytes_ >= enough_bytes) return;

  const Unlocked unlocked(lock);
  if (const std::shared_ptr<Device> device = batcher_->take_idle_device()) {
    call_with_deadline("closing the GPU", options_.startup_deadline, [device] { device->close(); });
  }
}

void Keeper::probe(Lock& lock) {
  if (!batcher_->status().gpu_active) return;
  bool was_prompt = false;
  {
    const Unlocked unlocked(lock);
    was_prompt = batcher_->device()->answers_promptly();
  }
  if (!stopping_) listener_(was_prompt);
}

void Keeper::rest(Lock& lock) {
  const bool is_wanted =
      wait_for_work(lock, work_bytes_ + 1, kNever) &&
      wait_for_work(lock, work_bytes_ + kWorthwhileBytes, Clock::now() + kTimeToShowWork);
  if (!is_wanted || take_gpu(lock)) return;
  changed_.wait_for(lock, kRestsAfterRefusal * options_.give_back_after,
                    [this] { return stopping_; });
}

// False if the GPU is not to be had at present.
bool Keeper::take_gpu(Lock& lock) {
  try {
    const Unlocked unlocked(lock);
    const StartedDevice started =
        start_device(open_device_, options_, [this] { return !is_stopping(); });
    if (!batcher_->give_device(started.device)) started.device->close();
  } catch (const GpuTaken& taken) {
    refusal_ = taken.what();
    return false;
  }
  refusal_.clear();
  return true;
}

// True if the count of all work reaches `bytes` before `until`, and the keeper is not stopping.
bool Keeper::wait_for_work(Lock& lock, uint64_t bytes, Clock::time_point until) {
  wake_at_bytes_ = bytes;
  changed_.wait_until(lock, until, [&] { return stopping_ || work_bytes_ >= bytes; });
  wake_at_bytes_ = UINT64_MAX;
  return !stopping_ && Clock::now() < until;
}

bool Keeper::is_stopping() const {
  const Lock lock(mutex_);
  return stopping_;
}

}  // namespace gfraid::codec
