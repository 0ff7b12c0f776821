#include "base/shared_memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>
#include <future>
#include <vector>

#include "base/error.h"
#include "base/units.h"

namespace gfraid {
namespace {

constexpr size_t kHugePageBytes = 2 * kMiB;
// MADV_COLLAPSE, of Linux 6.1. Unlike MADV_HUGEPAGE, it works on shared memory by default.
constexpr int kCollapse = 25;

[[noreturn]] void refuse(size_t bytes) {
  throw Error("cannot allocate {} MiB of buffers: {}; configure a smaller cache", bytes / kMiB,
              describe_errno(errno));
}

// The place is first taken with private memory, which the kernel refuses if it could never back it.
// Shared memory would be granted, and fail later.
std::byte* find_place(size_t bytes, size_t alignment) {
  void* room =
      mmap(nullptr, bytes + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) refuse(bytes);
  const auto address = reinterpret_cast<uintptr_t>(room);
  const size_t before = round_up(address, alignment) - address;
  std::byte* place = static_cast<std::byte*>(room) + before;
  munmap(room, before);
  munmap(place + bytes, alignment - before);
  return place;
}

// Copy-on-write after a fork could also move a page that a device uses.
std::span<std::byte> conceal(std::span<std::byte> memory) {
  madvise(memory.data(), memory.size(), MADV_DONTFORK);
  madvise(memory.data(), memory.size(), MADV_DONTDUMP);
  return memory;
}

// The kernel would answer with a signal.
void require_file_size(uint64_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur) return;
  throw Error("the buffers are a file of {} MiB, which is more than ulimit -f allows; raise that",
              divide_up(bytes, kMiB));
}

std::span<std::byte> map(const FileDescriptor& file, uint64_t offset, size_t bytes, void* place) {
  void* memory =
      mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (place != nullptr ? MAP_FIXED : 0),
           file.get(), static_cast<off_t>(offset));
  if (memory == MAP_FAILED) refuse(bytes);
  return conceal({static_cast<std::byte*>(memory), bytes});
}

// The kernel collapses only a range that has some page.
void collapse(std::span<std::byte> memory) {
  for (size_t at = 0; at < memory.size(); at += kHugePageBytes) {
    madvise(&memory[at], 1, MADV_POPULATE_WRITE);
  }
  madvise(memory.data(), memory.size(), kCollapse);
}

}  // namespace

SharedMemory::SharedMemory(With with) {
  if (with == With::nobody) return;
  file_ = FileDescriptor(memfd_create("gfraid-buffers", MFD_CLOEXEC));
  if (!file_) throw Error("cannot make a file in memory: {}", describe_errno(errno));
}

SharedMemory::Part SharedMemory::extend(size_t bytes) {
  const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t alignment = bytes >= kHugePageBytes ? kHugePageBytes : page_bytes;
  std::byte* place = find_place(round_up(bytes, page_bytes), alignment);
  const uint64_t offset = round_up(size_bytes_, alignment);
  size_bytes_ = offset + bytes;
  if (!file_) {
    madvise(place, bytes, MADV_HUGEPAGE);
    return {conceal({place, bytes}), offset};
  }
  require_file_size(size_bytes_);
  if (ftruncate(file_.get(), static_cast<off_t>(size_bytes_)) != 0) refuse(bytes);
  return {map(file_, offset, bytes, place), offset};
}

// Where no thread can be had, a share is done by the caller.
void use_huge_pages(std::span<std::byte> part, size_t threads) {
  const size_t share_bytes = round_up(divide_up(part.size(), threads), kHugePageBytes);
  std::vector<std::future<void>> shares;
  for (size_t at = 0; at < part.size(); at += share_bytes) {
    shares.push_back(std::async(std::launch::async | std::launch::deferred, collapse,
                                part.subspan(at, std::min(share_bytes, part.size() - at))));
  }
  for (std::future<void>& share : shares) share.get();
}

// Part of a huge page would be zeroed in place, under any late write that still reads it.
void free_all_but(std::span<std::byte> file, const RangeSet& needed) {
  RangeSet spare;
  spare.insert({0, round_down(file.size(), kHugePageBytes)});
  for (const Range range : needed.ranges()) {
    spare.erase({round_down(range.begin, kHugePageBytes), round_up(range.end, kHugePageBytes)});
  }
  for (const Range range : spare.ranges()) {
    munlock(&file[range.begin], range.size());
    madvise(&file[range.begin], range.size(), MADV_REMOVE);
  }
}

MappedFile::MappedFile(const FileDescriptor& file) {
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (size > 0) bytes_ = map(file, 0, size, nullptr);
}

MappedFile::~MappedFile() { munmap(bytes_.data(), bytes_.size()); }

}  // namespace gfraid
