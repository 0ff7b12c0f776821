// The one pool that all payloads, parities and scratch space come from. It is allocated at start,
// and registered with io_uring and CUDA, so bytes are received, coded and written where they lie.
//
// A buffer goes back to the shelf of the thread that took it, whose cache may still hold it.
//
// The pool never makes anyone wait. Its users hold permits that together cannot exceed it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "base/brief_mutex.h"

namespace gfraid {

class BufferPool;

// One buffer of a pool, or none. Its first contents are arbitrary.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : pool_(other.pool_), data_(std::exchange(other.data_, nullptr)), shelf_(other.shelf_) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(data_, other.data_);
    std::swap(shelf_, other.shelf_);
    return *this;
  }
  ~Buffer();

  explicit operator bool() const { return data_ != nullptr; }
  std::byte* data() const { return data_; }

  // Moves the contents elsewhere, and retires the present memory for good: a disk or GPU that has
  // stopped answering may still write to it.
  void quarantine();

 private:
  friend BufferPool;
  Buffer(BufferPool& pool, std::byte* data, size_t shelf)
      : pool_(&pool), data_(data), shelf_(shelf) {}

  BufferPool* pool_ = nullptr;
  std::byte* data_ = nullptr;
  size_t shelf_ = 0;
};

// Thread-safe.
class BufferPool {
 public:
  // `buffer_bytes` is a multiple of 4 KiB, and so is every buffer's address. Throws Error if the
  // memory cannot be had.
  BufferPool(uint32_t buffer_bytes, size_t buffers);
  BufferPool(const BufferPool&) = delete;
  ~BufferPool();

  Buffer take();

  uint32_t buffer_bytes() const { return buffer_bytes_; }
  size_t buffers() const { return buffers_; }
  std::span<std::byte> memory() const { return memory_; }

  // Declares that nothing will write to quarantined memory any more, so that it can be unmapped.
  void end_quarantine();

 private:
  friend Buffer;

  struct alignas(128) Shelf {
    BriefMutex mutex;
    std::vector<std::byte*> free;  // A stack, so that the next buffer is likely still in cache.
  };
  // The first has the buffers that were never used. Threads share the others if they must.
  static constexpr size_t kShelves = 17;

  std::byte* take_from_any(size_t first_shelf);
  void give_back(std::byte* data, size_t shelf);
  std::byte* make_replacement();

  const uint32_t buffer_bytes_;
  const size_t buffers_;
  std::span<std::byte> memory_;
  std::array<Shelf, kShelves> shelves_;
  std::mutex quarantine_mutex_;
  std::vector<std::span<std::byte>> replacements_;
  bool quarantined_ = false;
};

inline Buffer::~Buffer() {
  if (data_ != nullptr) pool_->give_back(data_, shelf_);
}

}  // namespace gfraid
