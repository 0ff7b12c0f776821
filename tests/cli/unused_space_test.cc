// What the commands show of unused space, and what they save by it.

#include <sys/stat.h>

#include <csignal>

#include "cli/fixture.h"

namespace gfraid::test {
namespace {

// A 4+2 array of 64 MiB, of which 2 MiB and one block have been written.
class UnusedSpace : public CliTest {
 protected:
  static constexpr uint64_t kUnitBytes = 256 * kKiB;
  static constexpr uint64_t kUsedBytes = 2 * kMiB + kUnitBytes;

  void SetUp() override {
    disks_ = create(4, 2, 20 * kMiB);
    start();
    data_.resize(client().size_bytes());
    write(5 * kMiB, 2 * kMiB);
    write(40 * kMiB + kBlockBytes, kBlockBytes);
  }

  void write(uint64_t offset, size_t length) {
    data_.replace(offset, length, random_bytes(length, offset));
    client().write(offset, data_.substr(offset, length), LIBNBD_CMD_FLAG_FUA);
  }

  static uint64_t allocated_bytes(const std::string& file) {
    struct stat status{};
    EXPECT_EQ(stat(file.c_str(), &status), 0);
    return status.st_blocks * kSectorBytes;
  }
};

TEST_F(UnusedSpace, StatusCountsWhatIsUsed) {
  EXPECT_EQ(status().used_bytes, kUsedBytes);
  EXPECT_EQ(status().initialized, true);
  ASSERT_EQ(nbd_trim(client().handle(), kUnitBytes + kBlockBytes, 5 * kMiB, 0), 0);
  EXPECT_SAYS(expect(0, {"status", "tank"}), "used      2 MiB (3.1%)");
  EXPECT_SAYS(expect(0, {"status", "--prometheus"}), "gfraid_used_bytes{array=\"tank\"} 2097152\n");
  stop();
  EXPECT_SAYS(expect(3, {"status", "tank", "--json"}), "\"used_bytes\": null");
  EXPECT_FALSE(expect(0, {"status", "--prometheus"}).says("gfraid_used_bytes"));
}

TEST_F(UnusedSpace, DumpLeavesHolesInAFileAndNoOldBytes) {
  stop();
  const std::string old_bytes(data_.size(), 'x');
  const auto dump = [&](const std::string& redirection) {
    put_file(path("copy"), old_bytes);
    EXPECT_EQ(run({"sh", "-c", "gfraid dump d[2-5].img " + redirection}).status, 0);
    return contents_of(path("copy"));
  };
  for (const char* sparse : {"--output copy", ">copy"}) {
    EXPECT_TRUE(dump(sparse) == data_) << sparse;
    EXPECT_LE(allocated_bytes(path("copy")), kUsedBytes + 64 * kKiB) << sparse;
  }
  EXPECT_TRUE(dump("1<>copy") == data_);
  EXPECT_TRUE(dump("| cat >copy") == data_);
  EXPECT_TRUE(dump(">>copy") == old_bytes + data_);
}

TEST_F(UnusedSpace, ANewMemberStaysSparse) {
  const Words added{make_disk("rebuilt", 20 * kMiB), make_disk("replaced", 20 * kMiB),
                    make_disk("parity", 20 * kMiB)};
  expect(0, {"fail", "tank", "0"});
  expect(0, {"rebuild", "tank", added[0], "--wait"});
  expect(0, {"replace", "tank", "1", added[1], "--wait"});
  expect(0, {"add-parity", "tank", added[2], "--wait"});
  const Report report = status();
  EXPECT_FALSE(report.task);
  EXPECT_EQ(report.initialized, true);
  stop();
  for (const std::string& disk : added) EXPECT_LE(allocated_bytes(disk), 2 * kMiB) << disk;
  EXPECT_TRUE(dumps_data(added + Words{disks_[2]}));
}

}  // namespace
}  // namespace gfraid::test
