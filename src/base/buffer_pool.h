// The one pool that all payloads, parities and scratch space come from. It is allocated at start,
// and registered with io_uring and CUDA, so bytes are received, coded and written where they lie.
// As SharedMemory, it lets cached writes outlive the process.
//
// A buffer returns to the free list of the thread that took it, whose CPU cache may still hold it.
//
// The pool never makes anyone wait: its users hold permits that together cannot exceed it. If a
// buffer is freed while an abandoned disk request still pins its memory, a separately mapped
// *stand-in* takes its place in the pool until the pin is released.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "base/brief_mutex.h"
#include "base/shared_memory.h"
#include "base/striped.h"
#include "base/units.h"

namespace gfraid {

class BufferPool;

// The memory of one buffer.
struct alignas(64) Frame {
  Frame(BufferPool& its_pool, std::byte* memory, uint64_t offset, bool stands_in)
      : pool(its_pool), data(memory), file_offset(offset), is_stand_in(stands_in) {}

  struct Release {
    void operator()(Frame* frame) const;
  };

  BufferPool& pool;
  std::byte* const data;
  const uint64_t file_offset;
  const bool is_stand_in;
  std::atomic<uint32_t> holders = 1;  // One for the Buffer or free list, and one for each Pin.
};

// Keeps a buffer's present memory from being used for anything else.
using Pin = std::unique_ptr<Frame, Frame::Release>;

// One buffer of a pool, or none. Its first contents are arbitrary.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : frame_(std::exchange(other.frame_, nullptr)), list_(other.list_) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(frame_, other.frame_);
    std::swap(list_, other.list_);
    return *this;
  }
  ~Buffer();

  explicit operator bool() const { return frame_ != nullptr; }
  std::byte* data() const { return frame_->data; }
  size_t size() const;
  uint64_t file_offset() const { return frame_->file_offset; }

  Pin pin() const;
  // If the memory is pinned, moves the contents to other memory. Call it after abandoning a
  // request, since the disk may still use the old memory.
  void move_off_pins();
  // Moves the contents elsewhere, and retires the present memory for good: a GPU that has stopped
  // answering may still write to it.
  void quarantine();

 private:
  friend BufferPool;
  Buffer(Frame* frame, size_t list) : frame_(frame), list_(list) {}

  Frame* frame_ = nullptr;
  size_t list_ = 0;
};

// Thread-safe.
class BufferPool {
 public:
  // `buffer_bytes` is a multiple of 4 KiB, and so is every buffer's address. Throws Error if the
  // memory cannot be had.
  BufferPool(uint32_t buffer_bytes, size_t buffers, size_t preface_bytes = kBlockBytes,
             SharedMemory::With with = SharedMemory::With::nobody);
  BufferPool(const BufferPool&) = delete;
  // Leaves the memory mapped if any is still pinned. Those pins must never be released.
  ~BufferPool();

  Buffer take();

  uint32_t buffer_bytes() const { return buffer_bytes_; }
  size_t buffers() const { return buffers_; }
  std::span<std::byte> memory() const { return memory_; }
  const FileDescriptor& file() const { return shared_.file(); }
  // The start of that file, for describing the buffers to whoever reads it.
  std::span<std::byte> preface() const { return preface_; }

  // Declares that nothing will write to quarantined memory any more, so that it can be unmapped.
  // Nobody else may be using the pool.
  void end_quarantine();

 private:
  friend Buffer;
  friend Frame::Release;

  struct alignas(128) FreeList {
    BriefMutex mutex;
    std::vector<Frame*> free;  // A stack, so that the next buffer is likely still in cache.
  };
  // List 0 has the buffers that were never used. The others are the threads', by stripe.
  static constexpr size_t kFreeLists = 1 + kStripes;

  Frame* take_from_any(size_t first_list);
  void give_back(Frame* frame, size_t list);
  Frame* take_surplus();
  void add_surplus(Frame* frame);
  Frame* swap_for_registered(Frame* stand_in);

  const uint32_t buffer_bytes_;
  const size_t buffers_;
  SharedMemory shared_;
  std::span<std::byte> preface_;
  std::span<std::byte> memory_;
  std::array<FreeList, kFreeLists> free_lists_;

  std::mutex surplus_mutex_;
  std::deque<Frame> frames_;
  std::deque<Frame*> surplus_;  // Unused, but on no free list. Stand-ins are at the back.
  std::vector<Frame*> quarantined_;
};

inline Buffer::~Buffer() {
  if (frame_ != nullptr) frame_->pool.give_back(frame_, list_);
}

inline size_t Buffer::size() const { return frame_->pool.buffer_bytes(); }

inline Pin Buffer::pin() const {
  frame_->holders.fetch_add(1, std::memory_order_relaxed);
  return Pin(frame_);
}

inline void Frame::Release::operator()(Frame* frame) const {
  if (--frame->holders == 0) frame->pool.add_surplus(frame);
}

}  // namespace gfraid
