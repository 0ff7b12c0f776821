#include "base/buffer_pool.h"

#include <gtest/gtest.h>

#include <barrier>
#include <fstream>
#include <future>
#include <set>
#include <string>
#include <thread>

#include "base/units.h"

namespace gfraid {
namespace {

Buffer take_on_another_thread(BufferPool& pool) {
  return std::async(std::launch::async, [&pool] { return pool.take(); }).get();
}

// The kernel's flags for the mapping that holds the address.
std::string mapping_flags(const std::byte* address) {
  std::ifstream mappings("/proc/self/smaps");
  bool is_reached = false;
  for (std::string line; std::getline(mappings, line);) {
    if (line.starts_with("VmFlags:") && is_reached) return line;
    if (const size_t dash = line.find('-'); dash < line.find(' ')) {
      is_reached =
          std::stoull(line.substr(dash + 1), nullptr, 16) > reinterpret_cast<uintptr_t>(address);
    }
  }
  return "";
}

TEST(BufferPool, KeepsItsMemoryFromCoreDumpsAndChildren) {
  BufferPool pool(kBlockBytes, 1);
  Buffer buffer = pool.take();
  const std::byte* own = buffer.data();
  const auto pin = buffer.pin();
  buffer.move_off_pins();
  const std::byte* stand_in = buffer.data();
  ASSERT_NE(stand_in, own);
  for (const std::string& flags : {mapping_flags(own), mapping_flags(stand_in)}) {
    EXPECT_NE(flags.find(" dd"), std::string::npos) << flags;
    EXPECT_NE(flags.find(" dc"), std::string::npos) << flags;
  }
}

TEST(BufferPool, GivesAThreadTheBufferThatItHadLast) {
  BufferPool pool(kBlockBytes, 4);
  Buffer ours = pool.take();
  Buffer theirs = take_on_another_thread(pool);
  const std::byte* address = ours.data();
  std::jthread([&ours] { ours = {}; }).join();
  theirs = {};
  EXPECT_EQ(pool.take().data(), address);
}

// The threads take turns at needing nearly all of the buffers, so each must find the others'.
TEST(BufferPool, GivesEachBufferToOneThreadAndKeepsNoneBack) {
  constexpr size_t kThreads = 4;
  constexpr size_t kBuffers = 32;
  BufferPool pool(kBlockBytes, kBuffers);
  std::barrier together(kThreads);
  std::array<std::vector<Buffer>, kThreads> held;
  const auto work = [&](size_t self) {
    for (size_t round = 0; round < 100; ++round) {
      held[self].resize(round % kThreads == self ? kBuffers - kThreads + 1 : 1);
      for (Buffer& buffer : held[self]) buffer = pool.take();
      together.arrive_and_wait();
      std::set<const std::byte*> addresses;
      for (const std::vector<Buffer>& buffers : held) {
        for (const Buffer& buffer : buffers) addresses.insert(buffer.data());
      }
      EXPECT_EQ(addresses.size(), kBuffers);
      together.arrive_and_wait();
      held[self].clear();
      together.arrive_and_wait();
    }
  };
  std::array<std::jthread, kThreads> threads;
  for (size_t i = 0; i < kThreads; ++i) threads[i] = std::jthread(work, i);
}

}  // namespace
}  // namespace gfraid
