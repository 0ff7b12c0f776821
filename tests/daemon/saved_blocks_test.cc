#include "daemon/saved_blocks.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "base/files.h"
#include "base/reactor.h"
#include "base/signal.h"
#include "base/units.h"
#include "support/files.h"

namespace gfraid::test {
namespace {

using namespace std::chrono_literals;

class SavingBlocks : public testing::Test {
 protected:
  ~SavingBlocks() override { umount(root_.path().c_str()); }

  // Where only this thread, and those that it starts, see it.
  bool mount_tmpfs(const char* options) const {
    return unshare(CLONE_NEWNS) == 0 &&
           mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
           mount("tmpfs", root_.path().c_str(), "tmpfs", 0, options) == 0;
  }

  // Offers that many blocks all at once, and returns how many were saved.
  int offer(SavedBlocks& blocks, int count) { return Reactor().run(save_all(blocks, count)); }

  struct statvfs space() const {
    struct statvfs result{};
    EXPECT_EQ(statvfs(root_.path().c_str(), &result), 0);
    return result;
  }

  const TempDir root_;
  const std::filesystem::path folder_ = root_.path() / "tank/saved-blocks";
  const std::string block_ = random_bytes(kBlockBytes, 1);
  std::string last_path_;
  std::string refusal_;

 private:
  Task<int> save_all(SavedBlocks& blocks, int count) {
    int saved = 0;
    TaskGroup group;
    for (int i = 0; i < count; ++i) group.spawn(save_one(blocks, saved));
    co_await group.join();
    co_return saved;
  }

  Task<> save_one(SavedBlocks& blocks, int& saved) {
    std::string name = std::to_string(++names_);
    try {
      last_path_ = co_await blocks.save(std::move(name), std::as_bytes(std::span(block_)));
      ++saved;
    } catch (const Error& error) {
      refusal_ = error.what();
    }
  }

  int names_ = 0;
};

TEST_F(SavingBlocks, ABlockIsKeptWholeAndForItsOwnerOnly) {
  using std::filesystem::perms;
  SavedBlocks blocks(folder_, {});
  ASSERT_EQ(offer(blocks, 1), 1);
  EXPECT_EQ(contents_of(last_path_), block_);
  EXPECT_EQ(status(folder_).permissions(), perms::owner_all);
  EXPECT_EQ(std::filesystem::status(last_path_).permissions(),
            perms::owner_read | perms::owner_write);
}

TEST_F(SavingBlocks, TheBoundHoldsAcrossRestarts) {
  for (const int room : {8, 2, 0}) {
    SavedBlocks blocks(folder_, {.max_blocks = 10});
    EXPECT_EQ(offer(blocks, 8), room);
  }
  EXPECT_EQ(list_directory(folder_).size(), 10U);
  EXPECT_NE(refusal_.find("limit of 10 blocks; make room"), std::string::npos) << refusal_;
}

TEST_F(SavingBlocks, SavingResumesOnceThereIsRoom) {
  SavedBlocks blocks(folder_, {.max_blocks = 2, .recheck_interval = 0s});
  EXPECT_EQ(offer(blocks, 3), 2);
  std::filesystem::remove(last_path_);
  EXPECT_EQ(offer(blocks, 3), 1);
}

TEST_F(SavingBlocks, ARefusalIsRepeatedWithoutAskingTheFileSystem) {
  SavedBlocks blocks(folder_, {.max_blocks = 2, .recheck_interval = 24h});
  EXPECT_EQ(offer(blocks, 3), 2);
  remove_all(folder_);
  EXPECT_EQ(offer(blocks, 1000), 0);
  EXPECT_FALSE(exists(folder_));
}

TEST_F(SavingBlocks, TheFileSystemKeepsATenthOfItsSpace) {
  if (!mount_tmpfs("size=400k")) GTEST_SKIP() << "this user cannot mount a tmpfs";
  SavedBlocks blocks(folder_, {});
  EXPECT_GT(offer(blocks, 120), 0);
  EXPECT_GE(space().f_bavail * 10, space().f_blocks);
  EXPECT_NE(refusal_.find("its last 40 KiB"), std::string::npos) << refusal_;
}

TEST_F(SavingBlocks, TheFileSystemKeepsATenthOfItsInodes) {
  if (!mount_tmpfs("nr_inodes=50")) GTEST_SKIP() << "this user cannot mount a tmpfs";
  SavedBlocks blocks(folder_, {});
  EXPECT_GT(offer(blocks, 60), 0);
  EXPECT_EQ(space().f_favail, 5U);
  EXPECT_NE(refusal_.find("few inodes"), std::string::npos) << refusal_;
}

}  // namespace
}  // namespace gfraid::test
