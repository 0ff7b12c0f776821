#include "memory/buffer_pool.h"

#include <sys/mman.h>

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

}  // namespace

void Buffer::quarantine() {
  std::byte* replacement = pool_->make_replacement();
  std::memcpy(replacement, data_, pool_->buffer_bytes());
  data_ = replacement;
}

BufferPool::BufferPool(uint32_t buffer_bytes, size_t buffers)
    : buffer_bytes_(buffer_bytes), buffers_(buffers), memory_(map_memory(buffers * buffer_bytes)) {
  GFRAID_CHECK(buffer_bytes % kBlockBytes == 0);
  free_.reserve(buffers);
  for (size_t i = buffers; i-- > 0;) free_.push_back(&memory_[i * buffer_bytes]);
}

BufferPool::~BufferPool() {
  GFRAID_CHECK(free_.size() == buffers_);
  if (quarantined_) return;
  munmap(memory_.data(), memory_.size());
  for (const std::span<std::byte> memory : replacements_) munmap(memory.data(), memory.size());
}

Buffer BufferPool::take() {
  const std::lock_guard lock(mutex_);
  GFRAID_CHECK(!free_.empty());
  std::byte* data = free_.back();
  free_.pop_back();
  return {*this, data};
}

void BufferPool::end_quarantine() {
  const std::lock_guard lock(mutex_);
  quarantined_ = false;
}

void BufferPool::give_back(std::byte* data) {
  const std::lock_guard lock(mutex_);
  free_.push_back(data);
}

std::byte* BufferPool::make_replacement() {
  const std::lock_guard lock(mutex_);
  quarantined_ = true;
  return replacements_.emplace_back(map_memory(buffer_bytes_)).data();
}

}  // namespace gfraid
