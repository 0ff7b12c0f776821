#include "base/recycled.h"

#include <array>
#include <new>
#include <utility>

#include "base/units.h"

namespace gfraid {
namespace {

constexpr size_t kStepBytes = 64;
constexpr size_t kLargestBytes = 4 * kKiB;
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kCacheBytes = 0;  // Reuse would hide a use after free.
#else
constexpr size_t kCacheBytes = 2 * kMiB;
#endif

class FrameCache {
 public:
  ~FrameCache() {
    for (size_t bytes = kStepBytes; bytes <= kLargestBytes; bytes += kStepBytes) {
      while (void* block = take(bytes)) ::operator delete(block);
    }
    room_bytes_ = 0;
  }

  void* take(size_t bytes) {
    Link*& first = lists_[bytes / kStepBytes];
    if (first == nullptr) return nullptr;
    room_bytes_ += bytes;
    __builtin_prefetch(first->next, 1);
    return std::exchange(first, first->next);
  }

  bool keep(void* block, size_t bytes) {
    if (bytes > room_bytes_) return false;
    room_bytes_ -= bytes;
    Link*& first = lists_[bytes / kStepBytes];
    first = new (block) Link{first};
    return true;
  }

 private:
  struct Link {
    Link* next;
  };

  std::array<Link*, kLargestBytes / kStepBytes + 1> lists_{};
  size_t room_bytes_ = kCacheBytes;
};

thread_local FrameCache cache;

}  // namespace

void* allocate_recycled(size_t bytes) {
  bytes = round_up(bytes, kStepBytes);
  void* block = bytes <= kLargestBytes ? cache.take(bytes) : nullptr;
  return block != nullptr ? block : ::operator new(bytes);
}

void free_recycled(void* block, size_t bytes) {
  bytes = round_up(bytes, kStepBytes);
  if (bytes > kLargestBytes || !cache.keep(block, bytes)) ::operator delete(block);
}

}  // namespace gfraid
