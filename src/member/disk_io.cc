#include "member/disk_io.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/check.h"
#include "base/units.h"

namespace gfraid {

Blocks::Blocks(size_t bytes)
    : memory_(static_cast<std::byte*>(std::aligned_alloc(kBlockBytes, bytes)), std::free),
      size_(bytes) {
  GFRAID_CHECK(memory_ != nullptr && bytes % kBlockBytes == 0);
  std::memset(memory_.get(), 0, bytes);
}

Blocks::Blocks(std::span<const std::byte> contents) : Blocks(contents.size()) {
  std::ranges::copy(contents, memory_.get());
}

DiskIo::DiskIo(Operation operation, uint64_t offset, std::span<std::byte> memory)
    : DiskIo(operation, offset) {
  append(memory);
}

DiskIo::DiskIo(Operation operation, uint64_t offset, Blocks blocks)
    : DiskIo(operation, offset, blocks.bytes()) {
  blocks_ = std::move(blocks);
}

void DiskIo::append(std::span<std::byte> memory) {
  parts_.push_back({memory.data(), memory.size()});
  length_ += memory.size();
}

void DiskIo::skip(size_t bytes) {
  offset_ += bytes;
  length_ -= bytes;
  while (bytes >= parts_.front().iov_len) {
    bytes -= parts_.front().iov_len;
    parts_.erase(parts_.begin());
  }
  parts_.front() = {static_cast<std::byte*>(parts_.front().iov_base) + bytes,
                    parts_.front().iov_len - bytes};
}

// One DiskIo in flight. It frees itself when the disk answers, however late that is.
class DiskAttempt final : public Recycled, private DiskRequest, private Executor::Timer {
 public:
  struct Awaiter : std::suspend_always {
    explicit Awaiter(DiskAttempt* pending) : attempt(pending) {}
    void await_suspend(std::coroutine_handle<> self) {
      coroutine = self;
      attempt->awaiter_ = this;
      attempt->start_timer();
      attempt->submit();
    }
    Errno await_resume() const { return error; }

    DiskAttempt* attempt;
    std::coroutine_handle<> coroutine;
    Errno error = 0;
  };

  DiskAttempt(std::shared_ptr<Disk> disk, DiskIo io, Duration deadline)
      : disk_(std::move(disk)), io_(std::move(io)), half_deadline_(deadline / 2) {}

 private:
  void submit() {
    operation = io_.operation_;
    offset = io_.offset_;
    length = io_.length_;
    parts = io_.parts_;
    disk_->submit(*this);
  }

  void completed(int result) override {
    const bool is_short = !parts.empty() && result >= 0 && static_cast<uint64_t>(result) < length;
    // io_uring retries some of these itself, but not all.
    const bool wants_retry = result == -EAGAIN || result == -EINTR;
    if (awaiter_ != nullptr && (wants_retry || (is_short && result > 0))) {
      if (is_short) io_.skip(result);
      return submit();
    }
    Awaiter* awaiter = awaiter_;
    if (awaiter != nullptr) Executor::current().cancel_timer(timer_);
    delete this;
    if (awaiter == nullptr) return;
    awaiter->error = is_short ? EIO : -std::min(result, 0);
    awaiter->coroutine.resume();
  }

  void start_timer() {
    Executor& executor = Executor::current();
    timer_ = executor.start_timer(executor.now() + half_deadline_, *this);
  }

  // The deadline runs in two halves, so that a process that was merely stopped for a while does
  // not blame all its disks when it wakes.
  void expired() override {
    if (!std::exchange(in_second_half_, true)) return start_timer();
    awaiter_->error = kOverdue;
    std::exchange(awaiter_, nullptr)->coroutine.resume();
  }

  std::shared_ptr<Disk> disk_;
  DiskIo io_;
  Duration half_deadline_;
  bool in_second_half_ = false;
  Executor::TimerId timer_;
  Awaiter* awaiter_ = nullptr;
};

Task<Errno> perform(const std::shared_ptr<Disk>& disk, DiskIo io, Duration deadline) {
  DiskAttempt::Awaiter answer(new DiskAttempt(disk, std::move(io), deadline));
  co_return co_await answer;
}

}  // namespace gfraid
