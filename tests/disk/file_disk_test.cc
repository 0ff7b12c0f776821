#include "disk/file_disk.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/check.h"
#include "base/reactor.h"
#include "base/units.h"
#include "disk/disk_queue.h"

namespace gfraid {
namespace {

constexpr uint64_t kFileBytes = kMiB;

std::shared_ptr<Disk> file_in_memory(bool claims_to_discard = false) {
  FileDescriptor fd(memfd_create("member", MFD_CLOEXEC));
  GFRAID_CHECK(ftruncate(fd.get(), kFileBytes) == 0);
  return std::make_shared<FileDisk>(
      std::move(fd), DiskInfo{.size_bytes = kFileBytes, .discards = claims_to_discard});
}

Task<Errno> transfer(std::shared_ptr<Disk> disk, DiskIo::Operation operation, uint64_t offset,
                     Blocks blocks) {
  co_return co_await perform(disk, DiskIo(operation, offset, blocks));
}

Task<Errno> discard_all(std::shared_ptr<Disk> disk) {
  co_return co_await perform(disk, DiskIo(DiskIo::Operation::discard, 0, kFileBytes));
}

TEST(FileInMemory, RefusesADiscard) {
  EXPECT_EQ(Reactor().run(discard_all(file_in_memory())), EOPNOTSUPP);
}

TEST(FileInMemory, PassesOnTheAnswerOfTheDiscardIoctl) {
  EXPECT_EQ(Reactor().run(discard_all(file_in_memory(true))), ENOTTY);
}

TEST(FileInMemory, ReadsWhatWasWritten) {
  const std::shared_ptr<Disk> disk = file_in_memory();
  const Blocks written(kBlockBytes);
  const Blocks read(kBlockBytes);
  std::ranges::fill(written.bytes(), std::byte{0x5a});
  Reactor reactor;
  EXPECT_EQ(reactor.run(transfer(disk, DiskIo::Operation::write, kBlockBytes, written)), 0);
  EXPECT_EQ(reactor.run(transfer(disk, DiskIo::Operation::read, kBlockBytes, read)), 0);
  EXPECT_TRUE(std::ranges::equal(read.bytes(), written.bytes()));
}

TEST(FileInMemory, AReadThatRunsPastTheEndIsAnError) {
  EXPECT_EQ(Reactor().run(transfer(file_in_memory(), DiskIo::Operation::read,
                                   kFileBytes - kBlockBytes, Blocks(2 * kBlockBytes))),
            EIO);
}

}  // namespace
}  // namespace gfraid
