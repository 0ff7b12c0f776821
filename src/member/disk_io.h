// Disk I/O with a deadline.
#pragma once

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/units.h"
#include "member/disk.h"
#include "member/timing.h"
#include "runtime/executor.h"
#include "runtime/task.h"

namespace gfraid {

// The deadline passed. The disk may still read or write the request's memory, at any time.
inline constexpr Errno kOverdue = ETIME;

// For one request, so that it can meet its deadline on a device that zeroes by writing.
inline constexpr uint64_t kMaxZeroingBytes = kGiB;

// Whole blocks for metadata, zeroed at first. Copies share the memory, so an overdue request can
// keep it alive.
class Blocks {
 public:
  Blocks() = default;
  explicit Blocks(size_t bytes);
  explicit Blocks(std::span<const std::byte> contents);

  std::span<std::byte> bytes() const { return {memory_.get(), size_}; }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
};

class DiskAttempt;

class DiskIo {
 public:
  using Operation = DiskCommand::Operation;

  // A flush or a zeroing.
  explicit DiskIo(Operation operation, uint64_t offset = 0, uint64_t length = 0)
      : operation_(operation), offset_(offset), length_(length) {}
  DiskIo(Operation operation, uint64_t offset, std::span<std::byte> memory);
  DiskIo(Operation operation, uint64_t offset, Blocks blocks);

  // Extends a read or write.
  void append(std::span<std::byte> memory);
  uint64_t length() const { return length_; }
  DiskCommand command() const { return {operation_, offset_, length_, parts_}; }

 private:
  friend DiskAttempt;
  void skip(size_t bytes);

  Operation operation_;
  uint64_t offset_;
  uint64_t length_ = 0;
  std::vector<iovec, RecyclingAllocator<iovec>> parts_;
  Blocks blocks_;
};

// A DiskIo on its way. It must be awaited where it is made, which gives an Errno.
class [[nodiscard]] PendingIo {
 public:
  PendingIo() = default;  // One that has succeeded already.
  explicit PendingIo(DiskAttempt* attempt) : attempt_(attempt) {}

  bool await_ready() const { return attempt_ == nullptr; }
  void await_suspend(std::coroutine_handle<> self);
  Errno await_resume() const { return error_; }

 private:
  friend DiskAttempt;
  void finish(Errno error);

  DiskAttempt* attempt_ = nullptr;
  std::coroutine_handle<> coroutine_;
  Errno error_ = 0;
};

// Transfers every byte, or fails. An overdue request keeps the disk open until it ends, so nobody
// can put that disk to new use while an old write may still land on it.
PendingIo perform(const std::shared_ptr<Disk>& disk, DiskIo io,
                  Duration deadline = kDefaultIoDeadline);

}  // namespace gfraid
