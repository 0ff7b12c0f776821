// What the engine spends on one small write, in counts. A program of its own, since it counts every
// allocation of the process.
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>

#include "array/array.h"
#include "assembly/assemble.h"
#include "bench/complete_soon.h"
#include "sim/rig.h"

namespace {

uint64_t allocations = 0;

}  // namespace

// The linker sends the calls of both here.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
void* __real__Znwm(size_t bytes);
void* __real_aligned_alloc(size_t alignment, size_t bytes);

void* __wrap__Znwm(size_t bytes) {
  ++allocations;
  return __real__Znwm(bytes);
}
void* __wrap_aligned_alloc(size_t alignment, size_t bytes) {
  ++allocations;
  return __real_aligned_alloc(alignment, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace gfraid::sim {
namespace {

// Unlike a SimDisk, it allocates nothing as it works.
class PlainDisk final : public Disk {
 public:
  const DiskInfo& info() const override { return info_; }
  Presence presence() const override { return Presence::whole; }

  void submit(DiskRequest& request) override {
    std::byte* at = &bytes_[request.offset];
    const bool reads = request.operation == DiskRequest::Operation::read;
    for (const iovec& part : request.parts) {
      std::memcpy(reads ? part.iov_base : at, reads ? at : part.iov_base, part.iov_len);
      at += part.iov_len;
    }
    complete_soon(request, static_cast<int>(at - &bytes_[request.offset]));
  }

 private:
  const DiskInfo info_{.size_bytes = 5 * kMiB, .sector_bytes = 512, .zeroes_cheaply = true};
  Bytes bytes_ = Bytes(info_.size_bytes);
};

// In turn to each stripe.
Task<> write_blocks(Volume& volume, uint64_t count) {
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t offset = i * volume.info().stripe_bytes % volume.info().size_bytes;
    Payload payload = co_await volume.allocate(offset, kBlockBytes);
    const Errno error = co_await volume.write(std::move(payload), true);
    EXPECT_EQ(error, 0);
  }
}

TEST(FuaWrite, TakesAtMostTwoThreadHopsAndTenAllocations) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer's builds recycle no memory";
#endif
  World world(1);
  SimHost host(world);
  std::vector<std::shared_ptr<Disk>> disks(10);
  for (auto& disk : disks) disk = std::make_shared<PlainDisk>();
  const Assembly planned = plan_array({"tank", 2}, disks, host);
  world.run(create_array(planned, host));

  MemoryPlan plan = MemoryPlan::make(planned.label.geometry, 64 * kMiB, 4);
  plan.stripes_per_run = 1;
  const std::unique_ptr<BufferPool> pool = plan.make_pool();
  const std::unique_ptr<Codec> codec = open_codec({.backend = Backend::cpu});
  const std::unique_ptr<Array> array =
      world.run(Array::open(assemble(world.run(examine(disks)), {}, false, host),
                            {plan, world.executors(4), pool.get(), codec.get(), &host}, {}));

  // The client runs on none of the shards, which is the worst case. Its own trip there and back is
  // left out of the count.
  Executor& client = *world.executors(5).back();
  constexpr uint64_t kWrites = 200;
  world.run(on(client, write_blocks(array->volume(), 32)));
  allocations = world.hops = 0;
  world.run(on(client, write_blocks(array->volume(), kWrites)));
  std::printf("%.2f hops and %.2f allocations for each write\n",
              static_cast<double>(world.hops - 2) / kWrites,
              static_cast<double>(allocations) / kWrites);
  EXPECT_EQ(world.hops - 2, 2 * kWrites);
  EXPECT_GT(allocations, 0U);
  EXPECT_LE(allocations, 10 * kWrites);

  // A frontend runs on a shard's executor, and from there needs no other.
  world.hops = 0;
  world.run(write_blocks(array->volume(), kWrites));
  EXPECT_EQ(world.hops, 0U);
  EXPECT_EQ(world.run(array->stop()), 0);
  world.drain();
}

}  // namespace
}  // namespace gfraid::sim
