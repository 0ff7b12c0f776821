// The commands that deal with checksums, and what the others show of them.

#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/fixture.h"

namespace gfraid::test {
namespace {

class ChecksumCommands : public CliTest {
 protected:
  void create_without(int data_members, int parity_members) {
    disks_ = create(data_members, parity_members, 8 * kMiB, {"--no-checksums"});
    start();
    data_ = client().fill(1);
  }

  bool is_covered() const {
    const Report report = status();
    return report.checksums && report.checksums->covered_bytes == report.used_bytes;
  }

  // Slot 0 holds the volume's first chunk in a RAID 5.
  void spoil_first_block(int slot) const {
    const auto found = nlohmann::json::parse(expect(0, {"examine", disks_[slot], "--json"}).out);
    scribble(disks_[slot], found[0]["data_offset_bytes"], random_bytes(kBlockBytes, 7 + slot));
  }

  static void scribble(const std::string& file, std::streamoff offset, const std::string& bytes) {
    std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
    stream.seekp(offset) << bytes;
  }
};

TEST_F(ChecksumCommands, ANewArrayHealsWhatItReads) {
  create_filled(4, 1);
  spoil_first_block(0);
  EXPECT_TRUE(dumps_data(disks_));
  start();
  EXPECT_TRUE(serves_data());
  EXPECT_EQ(status().members[0].corrupt_blocks, 1);
  EXPECT_EQ(status().checksums->table, "members");
  EXPECT_SAYS(expect(0, {"status", "tank"}),
              "on the members, in 2 copies; all used space is covered");
  EXPECT_SAYS(expect(0, {"status", "--prometheus"}),
              "gfraid_checksummed_bytes{array=\"tank\"} 16777216\n");
  expect(0, {"scrub", "tank", "--wait"});
}

TEST_F(ChecksumCommands, StatusNamesTheWaysToBytesThatFitNoSum) {
  create_filled(4, 1);
  spoil_first_block(0);
  spoil_first_block(4);
  data_.replace(0, kBlockBytes, random_bytes(kBlockBytes, 7));
  EXPECT_SAYS(expect(1, Words{"dump", "-o", "copy"} + disks_), "with --force");
  EXPECT_TRUE(dumps_data(Words{"--force"} + disks_));

  start();
  EXPECT_ANY_THROW(client().read_all());
  const Outcome advice = expect(1, {"status", "tank"});
  EXPECT_SAYS(advice, "gfraid dump --force");
  EXPECT_SAYS(advice, "gfraid scrub tank --wait --trust-data");
  expect(1, {"scrub", "tank", "--wait", "--trust-data"});
  EXPECT_TRUE(serves_data());
  expect(0, {"status", "tank"});
}

TEST_F(ChecksumCommands, ComeAndGoWhileItServes) {
  create_without(4, 1);
  EXPECT_SAYS(expect(0, {"status", "tank", "--json"}), "\"checksums\": null");
  expect(0, {"checksums", "tank", "on", "--wait"});
  EXPECT_TRUE(is_covered());
  spoil_first_block(0);
  EXPECT_TRUE(serves_data());

  expect(0, {"checksums", "tank", "off"});
  data_ = client().fill(2);
  stop();
  EXPECT_SAYS(expect(0, {"checksums", "tank", "on"}), "all used space is covered");
  spoil_first_block(0);
  EXPECT_TRUE(dumps_data(disks_));
  expect(64, {"checksums", "tank", "maybe"});
  expect(64, {"checksums", "tank", "off", "--table", "sums"});
}

TEST_F(ChecksumCommands, ATableElsewhereIsKeptInTheConfigAndIsNeverNeeded) {
  create_without(4, 1);
  const std::string table = path("the \"sums\"");
  expect(0, {"checksums", "tank", "on", "--table", table, "--wait"});
  stop();
  spoil_first_block(0);
  EXPECT_TRUE(dumps_data(Words{"--table", table} + disks_));
  EXPECT_SAYS(
      expect(2, {"create", "other", "--parity", "1", table, make_disk("a"), make_disk("b")}),
      "holds the checksums of");
  start();
  EXPECT_EQ(status().checksums->table, table);
  EXPECT_TRUE(serves_data());

  stop();
  put_file(table, std::string(fs::file_size(table), 'x'));
  start();
  EXPECT_TRUE(serves_data());
  expect(0, {"wait", "tank"});
  EXPECT_TRUE(is_covered());

  stop();
  fs::remove(table);
  start();
  data_ = client().fill(2);
  EXPECT_SAYS(expect(1, {"status", "tank"}), "gfraid checksums tank on --table");
  expect(0, {"checksums", "tank", "on", "--table", table, "--wait"});
  EXPECT_TRUE(is_covered());
  EXPECT_TRUE(serves_data());

  expect(0, {"checksums", "tank", "off"});
  EXPECT_EQ(contents_of(config_path()).find("checksum_table"), std::string::npos);
}

TEST_F(ChecksumCommands, ATableOverwritesNothingUnasked) {
  create_without(2, 1);
  put_file(path("letter"), "Dear reader");
  ASSERT_EQ(run({"mke2fs", "-q", make_disk("ext2")}).status, 0);
  put_file(path("novel"), std::string(2 * kMiB, 'w'));
  const Words places{disks_[0], path("letter"), path("ext2"), path("novel")};
  const Words before = snapshot({places[1], places[2], places[3]});
  EXPECT_SAYS(expect(2, {"checksums", "tank", "on", "--table", places[0]}), "is in use as slot 0");
  EXPECT_SAYS(expect(2, {"checksums", "tank", "on", "--table", places[1]}), "is too small");
  EXPECT_SAYS(expect(2, {"checksums", "tank", "on", "--table", places[2]}), "holds ext2");
  EXPECT_SAYS(expect(2, {"checksums", "tank", "on", "--table", places[3]}), "holds data");
  EXPECT_EQ(snapshot({places[1], places[2], places[3]}), before);
  EXPECT_FALSE(status().checksums);
  expect(0, {"checksums", "tank", "on", "--table", places[2], "--force", "--wait"});

  // Nor does a start, once the path has been put to another use.
  stop();
  scribble(places[2], 446,
           std::string("\0\0\0\0\x83\0\0\0\0\x08\0\0\0\x20", 14) + std::string(50, 0) + "\x55\xaa");
  for (const std::string& other : {contents_of(places[2]), before[2]}) {
    put_file(places[2], other);
    start();
    expect(1, {"status", "tank"});
    stop();
    EXPECT_TRUE(contents_of(places[2]) == other);
  }
}

// Firmware may write a partition table onto every disk that it takes for blank.
TEST_F(ChecksumCommands, TheMarginTakesAStrayPartitionTableAndASmallerDisk) {
  create_filled(2, 2);
  const std::string table(17 * kKiB, 'G');
  for (const std::string& disk : disks_) {
    scribble(disk, 0, table);
    scribble(disk, static_cast<std::streamoff>(8 * kMiB - table.size()), table);
  }
  start();
  EXPECT_TRUE(is_covered());
  expect(0, {"scrub", "tank", "--check-only", "--wait"});
  expect(0, {"replace", "tank", "0", make_disk("smaller", 8 * kMiB - 512 * kKiB), "--wait"});
  EXPECT_TRUE(serves_data());
}

}  // namespace
}  // namespace gfraid::test
