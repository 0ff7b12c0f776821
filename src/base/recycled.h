// Memory for what is made and dropped with every request: coroutine frames, above all. Each thread
// keeps a bounded cache of freed blocks, which malloc's own per-thread cache is too small for.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

namespace gfraid {

void* allocate_recycled(size_t bytes);
void free_recycled(void* block, size_t bytes);

// A base class for objects that live in recycled memory. Any thread may delete them.
struct Recycled {
  static void* operator new(size_t bytes) { return allocate_recycled(bytes); }
  static void operator delete(void* block, size_t bytes) { free_recycled(block, bytes); }
};

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  explicit RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_recycled(bytes_of(count))); }
  void deallocate(T* block, size_t count) {
    free_recycled(static_cast<void*>(block), bytes_of(count));
  }
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may well be a pointer.
  static size_t bytes_of(size_t count) { return count * sizeof(T); }
  bool operator==(const RecyclingAllocator&) const = default;
};

// Containers for the path of a request. They save nothing unless one thread both fills and frees.
template <class T>
using RecycledVector = std::vector<T, RecyclingAllocator<T>>;
template <class T>
using RecycledList = std::list<T, RecyclingAllocator<T>>;
template <class T>
using RecycledSet = std::set<T, std::less<>, RecyclingAllocator<T>>;
template <class Key, class T>
using RecycledMap = std::map<Key, T, std::less<>, RecyclingAllocator<std::pair<const Key, T>>>;
template <class Key, class T>
using RecycledHashMap = std::unordered_map<Key, T, std::hash<Key>, std::equal_to<>,
                                           RecyclingAllocator<std::pair<const Key, T>>>;

}  // namespace gfraid
