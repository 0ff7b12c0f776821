#include "base/buffer_pool.h"

#include <sys/mman.h>

#include <cstring>

#include "base/check.h"

namespace gfraid {
namespace {

Frame* pop(std::vector<Frame*>& stack) {
  Frame* top = stack.back();
  stack.pop_back();
  return top;
}

}  // namespace

void Buffer::move_off_pins() {
  if (frame_->holders == 1) return;
  const Pin old(std::exchange(frame_, frame_->pool.take_surplus()));
  std::memcpy(frame_->data, old->data, frame_->pool.buffer_bytes());
}

void Buffer::quarantine() {
  {
    const std::lock_guard lock(frame_->pool.surplus_mutex_);
    frame_->pool.quarantined_.push_back(pin().release());
  }
  move_off_pins();
}

BufferPool::BufferPool(uint32_t buffer_bytes, size_t buffers, size_t preface_bytes,
                       SharedMemory::With with)
    : buffer_bytes_(buffer_bytes),
      buffers_(buffers),
      shared_(with),
      preface_(shared_.extend(preface_bytes).bytes) {
  GFRAID_CHECK(buffer_bytes % kBlockBytes == 0);
  const SharedMemory::Part part = shared_.extend(buffers * buffer_bytes);
  memory_ = part.bytes;
  for (size_t i = buffers; i-- > 0;) {
    const size_t at = i * buffer_bytes;
    free_lists_[0].free.push_back(
        &frames_.emplace_back(*this, &memory_[at], part.file_offset + at, false));
  }
}

BufferPool::~BufferPool() {
  size_t free_buffers = 0;
  for (const FreeList& list : free_lists_) free_buffers += list.free.size();
  GFRAID_CHECK(free_buffers == buffers_);
  munmap(preface_.data(), preface_.size());
  if (free_buffers + surplus_.size() < frames_.size()) return;
  munmap(memory_.data(), memory_.size());
  for (const Frame& frame : frames_) {
    if (frame.is_stand_in) munmap(frame.data, buffer_bytes_);
  }
}

Buffer BufferPool::take() {
  const size_t own = 1 + own_stripe();
  {
    FreeList& list = free_lists_[own];
    const std::lock_guard lock(list.mutex);
    if (!list.free.empty()) return {pop(list.free), own};
  }
  return {take_from_any(0), own};
}

// The empty lists stay locked during the search. Otherwise the last free buffer could move to a
// list that has already been searched, and be missed.
Frame* BufferPool::take_from_any(size_t first_list) {
  GFRAID_CHECK(first_list < kFreeLists);
  FreeList& list = free_lists_[first_list];
  const std::lock_guard lock(list.mutex);
  return list.free.empty() ? take_from_any(first_list + 1) : pop(list.free);
}

void BufferPool::end_quarantine() {
  for (Frame* frame : std::exchange(quarantined_, {})) Frame::Release()(frame);
}

void BufferPool::give_back(Frame* frame, size_t list) {
  if (frame->holders > 1) Frame::Release()(std::exchange(frame, take_surplus()));
  if (frame->is_stand_in) frame = swap_for_registered(frame);
  GFRAID_CHECK(frame->holders == 1);  // Rule 16: no disk request still pins it.
  const std::lock_guard lock(free_lists_[list].mutex);
  free_lists_[list].free.push_back(frame);
}

Frame* BufferPool::take_surplus() {
  const std::lock_guard lock(surplus_mutex_);
  if (surplus_.empty()) {
    const SharedMemory::Part part = shared_.extend(buffer_bytes_);
    return &frames_.emplace_back(*this, part.bytes.data(), part.file_offset, true);
  }
  Frame* frame = surplus_.front();
  surplus_.pop_front();
  return frame;
}

void BufferPool::add_surplus(Frame* frame) {
  frame->holders = 1;
  const std::lock_guard lock(surplus_mutex_);
  surplus_.insert(frame->is_stand_in ? surplus_.end() : surplus_.begin(), frame);
}

// Exchanges a stand-in for a frame of the pool's registered memory, if one has been unpinned since.
Frame* BufferPool::swap_for_registered(Frame* stand_in) {
  const std::lock_guard lock(surplus_mutex_);
  if (surplus_.empty() || surplus_.front()->is_stand_in) return stand_in;
  Frame* frame = surplus_.front();
  surplus_.pop_front();
  surplus_.push_back(stand_in);
  return frame;
}

}  // namespace gfraid
