// Reads that run beside other work on their slice.
#include "array/slice_locks.h"
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

// The member is read before the write lands, and answers when the write has left memory.
TEST(Read, SeesAWriteWhoseWriteBackEndsMeanwhile) {
  FilledArray array;
  const uint64_t offset = array.rig.geometry.volume_offset(3, 1);
  array.write(offset, kSectorBytes);
  const Bytes sector = array.rig.random_bytes(kSectorBytes);
  std::ranges::copy(sector, &array.contents[offset]);
  ASSERT_EQ(array.world.run(array.rig.write(offset, sector)), 0);

  for (SimDisk* disk : array.disks) disk->latency /= 10;
  array.disk_of(3, array.rig.geometry.data_members).set_fault(Fault::hung, Rig::kTick / 10);
  TaskGroup flush;
  Errno error = EIO;
  flush.spawn(array.rig.array->volume().flush(), error);
  array.wait(Rig::kTick / 20);
  array.disk_of(3, 1).answer_delay = Rig::kTick / 6;
  EXPECT_EQ(array.read(offset, kBlockBytes), 0);
  array.world.run(flush.join());
  EXPECT_EQ(error, 0);
}

Task<> take_turn(SliceLocks& locks) { const SliceLocks::Lock lock = co_await locks.acquire(7); }

TEST(SliceLocks, AReaderHoldsUpTheNextOperationThoughTheRepairHasEnded) {
  World world(1);
  SliceLocks locks;
  EXPECT_FALSE(locks.try_share(7));
  std::optional host = world.run(locks.acquire(7, SliceLocks::Readers::admitted));
  std::optional<SliceLocks::Lock> guest = locks.try_share(7);
  ASSERT_TRUE(guest);

  TaskGroup next;
  next.spawn(take_turn(locks));
  host.reset();
  world.drain();
  EXPECT_EQ(next.running(), 1U);
  EXPECT_FALSE(locks.try_share(7));
  guest.reset();
  world.run(next.join());
}

}  // namespace
}  // namespace gfraid::sim
