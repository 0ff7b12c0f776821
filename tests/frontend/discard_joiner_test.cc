#include "frontend/discard_joiner.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/reactor.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kUnit = 6 * kMiB;
constexpr uint64_t kKernelPiece = 4 * kGiB - 512;

// Keeps track of the units that discards free, and of the requests that have been answered.
class TrimmedVolume final : public Volume {
 public:
  const VolumeInfo& info() const override { return info_; }
  Task<Payload> allocate(uint64_t /*offset*/, uint32_t /*length*/) override { std::abort(); }
  Task<Errno> read(Payload& /*payload*/) override { std::abort(); }
  Task<Errno> write(Payload /*payload*/, bool /*fua*/) override { std::abort(); }
  Task<Errno> write_zeroes(uint64_t /*offset*/, uint64_t /*length*/, bool /*fua*/,
                           bool /*may_deallocate*/) override {
    std::abort();
  }
  Task<Errno> flush() override { std::abort(); }

  Task<Errno> discard(uint64_t offset, uint64_t length, bool /*fua*/) override {
    co_await sleep_for(1ms);
    const auto covers = [&](Range request) {
      return request.begin < offset + length && offset < request.end;
    };
    EXPECT_FALSE(std::ranges::any_of(answered, covers));
    const Range units{round_up(offset, kUnit), round_down(offset + length, kUnit)};
    if (units.begin < units.end) freed.insert(units);
    co_return 0;
  }

  RangeSet freed;
  std::vector<Range> answered;

 private:
  VolumeInfo info_{.size_bytes = 100'000 * kUnit, .sector_bytes = 512, .unit_bytes = kUnit};
};

Task<> send_discard(DiscardJoiner& joiner, TrimmedVolume& volume, Range bytes, Permit /*tag*/) {
  const Errno error = co_await joiner.discard(bytes.begin, bytes.size(), false);
  EXPECT_EQ(error, 0);
  volume.answered.push_back(bytes);
}

// Sends the requests in order, `depth` at a time, and returns what they have freed.
Task<std::vector<Range>> send_discards(std::vector<Range> requests, size_t depth,
                                       Duration patience) {
  TrimmedVolume volume;
  DiscardJoiner joiner(volume, Executor::current(), patience);
  Semaphore tags(depth);
  TaskGroup group;
  for (const Range& bytes : requests) {
    Permit tag = co_await tags.acquire(1);
    group.spawn(send_discard(joiner, volume, bytes, std::move(tag)));
  }
  co_await group.join();
  const auto& freed = volume.freed.ranges();
  co_return std::vector<Range>(freed.begin(), freed.end());
}

TEST(DiscardJoiner, FreesTheUnitsThatTheKernelCutsInAnyOrder) {
  const Range whole{kUnit, kUnit + round_up(20 * kKernelPiece, kUnit)};
  std::vector<Range> pieces;
  for (uint64_t at = whole.begin; at < whole.end; at += kKernelPiece) {
    pieces.push_back({at, std::min(at + kKernelPiece, whole.end)});
  }
  Reactor reactor;
  for (const size_t depth : {2, 3, 64}) {
    EXPECT_EQ(reactor.run(send_discards(pieces, depth, 1h)), std::vector{whole});
  }
  std::ranges::reverse(pieces);
  EXPECT_EQ(reactor.run(send_discards(pieces, 2, 1h)), std::vector{whole});
}

TEST(DiscardJoiner, LeavesAloneWhatHasBeenAnswered) {
  const std::vector<Range> pieces{{0, kKernelPiece}, {kKernelPiece, 1000 * kUnit}};
  const std::vector<Range> freed{{0, 682 * kUnit}, {683 * kUnit, 1000 * kUnit}};
  EXPECT_EQ(Reactor().run(send_discards(pieces, 1, 5ms)), freed);
}

TEST(DiscardJoiner, NeitherDelaysSmallDiscardsNorBridgesAGap) {
  const std::vector<Range> pieces{{0, kUnit + 512}, {kUnit + 1024, 3 * kUnit}};
  const std::vector<Range> freed{{0, kUnit}, {2 * kUnit, 3 * kUnit}};
  EXPECT_EQ(Reactor().run(send_discards(pieces, 2, 1h)), freed);
}

}  // namespace
}  // namespace gfraid
