#include "disk/member.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/reactor.h"
#include "disk/file_disk.h"
#include "support/files.h"

namespace gfraid {
namespace {

// A member with eight blocks of data and no zero byte in them, on a file that has a block to spare.
class MemberOnAFile : public testing::Test {
 protected:
  MemberOnAFile() {
    test::put_file(path_, std::string(kBytes + kBlock, 0));
    member_.emplace(MemberRecord{}, FileDisk::open(path_, FileDisk::Access::read_write), shared_);
    write({0, kBytes});
  }

  void write(Range range) {
    std::fill_n(buffer_.data(), kBytes, std::byte{1});
    reactor_.run(member_->write(buffer_, 0, range));
  }
  Errno read(Range range) { return reactor_.run(member_->read(buffer_, 0, range)); }

  static constexpr uint64_t kBlock = kBlockBytes;
  static constexpr uint64_t kBytes = 8 * kBlock;
  test::TempDir folder_;
  const std::string path_ = folder_ / "member";
  BufferPool pool_{kBytes, 1};
  Buffer buffer_ = pool_.take();
  SharedMemberState shared_{.data_bytes = kBytes};
  std::optional<Member> member_;
  Reactor reactor_;
};

TEST_F(MemberOnAFile, FailsAtAReadPastACut) {
  ASSERT_EQ(read({0, kBytes}), 0);
  ASSERT_EQ(truncate(path_.c_str(), 2 * kBlock), 0);
  EXPECT_EQ(read({kBlock, 3 * kBlock}), EIO);
  EXPECT_EQ(member_->failure().cause, FailureCause::truncated);
}

// The hole is one byte long, and in the middle of the read.
TEST_F(MemberOnAFile, NeverReturnsTheHoleThatAWriteLeavesBehindACut) {
  ASSERT_EQ(truncate(path_.c_str(), 2 * kBlock - 1), 0);
  write({2 * kBlock, 4 * kBlock});
  EXPECT_EQ(read({0, 4 * kBlock}), EIO);
  EXPECT_EQ(member_->failure().cause, FailureCause::truncated);
}

TEST_F(MemberOnAFile, FailsAtAWriteThatWouldHideACut) {
  ASSERT_EQ(truncate(path_.c_str(), 2 * kBlock), 0);
  write({kBytes - kBlock, kBytes});
  EXPECT_EQ(std::filesystem::file_size(path_), 2 * kBlock);
  EXPECT_EQ(member_->failure().cause, FailureCause::truncated);
}

TEST_F(MemberOnAFile, FailsAtTheFirstFlushAfterItIsDeleted) {
  ASSERT_EQ(unlink(path_.c_str()), 0);
  reactor_.run(member_->flush());
  EXPECT_EQ(member_->failure().cause, FailureCause::vanished);
}

}  // namespace
}  // namespace gfraid
