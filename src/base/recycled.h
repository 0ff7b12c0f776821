// Memory for what is made and dropped with every request: coroutine frames, above all. Each thread
// keeps a bounded cache of freed blocks, which malloc's own per-thread cache is too small for.
#pragma once

#include <cstddef>

namespace gfraid {

// A base class. Any thread may delete such an object.
struct Recycled {
  static void* operator new(size_t bytes);
  static void operator delete(void* block, size_t bytes);
};

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  explicit RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(Recycled::operator new(count * sizeof(T))); }
  void deallocate(T* block, size_t count) { Recycled::operator delete(block, count * sizeof(T)); }
  bool operator==(const RecyclingAllocator&) const = default;
};

}  // namespace gfraid
