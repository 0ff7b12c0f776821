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
  DiskAttempt(const std::shared_ptr<Disk>& disk, DiskIo io, Duration deadline)
      : disk_(disk), io_(std::move(io)), half_deadline_(deadline / 2) {}

  void start(PendingIo& awaiter) {
    awaiter_ = &awaiter;
    start_timer();
    submit();
  }

 private:
  void submit() {
    DiskCommand::operator=(io_.command());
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
    PendingIo* awaiter = awaiter_;
    if (awaiter != nullptr) Executor::current().cancel_timer(timer_);
    delete this;
    if (awaiter != nullptr) awaiter->finish(is_short ? EIO : -std::min(result, 0));
  }

  void start_timer() {
    Executor& executor = Executor::current();
    timer_ = executor.start_timer(executor.now() + half_deadline_, *this);
  }

  // The deadline runs in two halves, so that a process that was merely stopped for a while does
  // not blame all its disks when it wakes.
  void expired() override {
    if (!std::exchange(in_second_half_, true)) return start_timer();
    overdue_disk_ = disk_;
    std::exchange(awaiter_, nullptr)->finish(kOverdue);
  }

  // The awaiter's, since all shards would fight over the count of a copy.
  const std::shared_ptr<Disk>& disk_;
  std::shared_ptr<Disk> overdue_disk_;
  DiskIo io_;
  Duration half_deadline_;
  bool in_second_half_ = false;
  Executor::TimerId timer_;
  PendingIo* awaiter_ = nullptr;
};

void PendingIo::await_suspend(std::coroutine_handle<> self) {
  coroutine_ = self;
  attempt_->start(*this);
}

void PendingIo::finish(Errno error) {
  error_ = error;
  coroutine_.resume();
}

PendingIo perform(const std::shared_ptr<Disk>& disk, DiskIo io, Duration deadline) {
  if (disk->try_at_once(io.command())) return {};
  return PendingIo(new DiskAttempt(disk, std::move(io), deadline));
}

}  // namespace gfraid
