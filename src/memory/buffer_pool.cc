#include "memory/buffer_pool.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstring>

#include "base/check.h"
#include "base/error.h"
#include "base/units.h"

namespace gfraid {
namespace {

constexpr size_t kHugePageBytes = 2 * kMiB;

std::span<std::byte> map_memory(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw Error("cannot allocate {} MiB of buffers: {}; configure a smaller cache", bytes / kMiB,
                describe_errno(errno));
  }
  if (bytes >= kHugePageBytes) madvise(memory, bytes, MADV_HUGEPAGE);
  // A child process gets none of it, so running one never moves a page that a device knows.
  madvise(memory, bytes, MADV_DONTFORK);
  return {static_cast<std::byte*>(memory), bytes};
}

size_t thread_number() {
  static std::atomic<size_t> threads = 0;
  thread_local const size_t number = threads++;
  return number;
}

std::byte* pop(std::vector<std::byte*>& stack) {
  std::byte* top = stack.back();
  stack.pop_back();
  return top;
}

}  // namespace

void Buffer::quarantine() {
  std::byte* replacement = pool_->make_replacement();
  std::memcpy(replacement, data_, pool_->buffer_bytes());
  data_ = replacement;
}

BufferPool::BufferPool(uint32_t buffer_bytes, size_t buffers)
    : buffer_bytes_(buffer_bytes), buffers_(buffers), memory_(map_memory(buffers * buffer_bytes)) {
  GFRAID_CHECK(buffer_bytes % kBlockBytes == 0);
  for (size_t i = buffers; i-- > 0;) shelves_[0].free.push_back(&memory_[i * buffer_bytes]);
}

BufferPool::~BufferPool() {
  size_t free_buffers = 0;
  for (const Shelf& shelf : shelves_) free_buffers += shelf.free.size();
  GFRAID_CHECK(free_buffers == buffers_);
  if (quarantined_) return;
  munmap(memory_.data(), memory_.size());
  for (const std::span<std::byte> memory : replacements_) munmap(memory.data(), memory.size());
}

Buffer BufferPool::take() {
  const size_t own = 1 + thread_number() % (kShelves - 1);
  {
    Shelf& shelf = shelves_[own];
    const std::lock_guard lock(shelf.mutex);
    if (!shelf.free.empty()) return {*this, pop(shelf.free), own};
  }
  return {*this, take_from_any(0), own};
}

// The shelves that were empty stay locked, so that the last free buffer cannot slip behind us.
std::byte* BufferPool::take_from_any(size_t first_shelf) {
  GFRAID_CHECK(first_shelf < kShelves);
  Shelf& shelf = shelves_[first_shelf];
  const std::lock_guard lock(shelf.mutex);
  return shelf.free.empty() ? take_from_any(first_shelf + 1) : pop(shelf.free);
}

void BufferPool::end_quarantine() {
  const std::lock_guard lock(quarantine_mutex_);
  quarantined_ = false;
}

void BufferPool::give_back(std::byte* data, size_t shelf) {
  const std::lock_guard lock(shelves_[shelf].mutex);
  shelves_[shelf].free.push_back(data);
}

std::byte* BufferPool::make_replacement() {
  const std::lock_guard lock(quarantine_mutex_);
  quarantined_ = true;
  return replacements_.emplace_back(map_memory(buffer_bytes_)).data();
}

}  // namespace gfraid
