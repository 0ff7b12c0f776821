// `grow` and `reshape`, with a real daemon.

#include <csignal>
#include <nlohmann/json.hpp>
#include <random>

#include "cli/fixture.h"

namespace gfraid::test {
namespace {

uint8_t gf_product(uint8_t a, uint8_t b) {
  uint8_t product = 0;
  for (; b != 0; b >>= 1, a = static_cast<uint8_t>(a << 1 ^ (a >> 7) * 0x1d)) {
    if ((b & 1) != 0) product ^= a;
  }
  return product;
}

uint8_t gf_power(uint8_t base, int exponent) {
  uint8_t power = 1;
  while (exponent-- > 0) power = gf_product(power, base);
  return power;
}

// As docs/format.md gives it.
uint8_t documented_coefficient(int parity, int position) {
  if (parity < 2) return gf_power(2, parity * position);
  const uint8_t y = gf_power(2, parity - 1);
  return gf_product(1 ^ y, gf_power(gf_power(2, 255 - position) ^ y, 254));
}

class Growth : public CliTest {
 protected:
  void write_here_and_there() {
    const NbdClient connection = client();
    for (int i = 0; i < 8; ++i) {
      const size_t length = kSectorBytes * (1 + random_() % 700);
      const uint64_t offset = round_down(random_() % (data_.size() - length), kSectorBytes);
      data_.replace(offset, length, random_bytes(length, random_()));
      connection.write(offset, data_.substr(offset, length));
    }
    connection.flush();
  }

  void write_until(double percent) {
    wait_until("the pass has come so far", [&] {
      write_here_and_there();
      const Report report = status();
      return !report.final_size_bytes || report.task->percent() >= percent;
    });
  }

  void finish() {
    expect(0, {"limit", "tank", "unlimited"});
    write_until(101);
    expect(0, {"wait", "tank"});
    data_.resize(status().size_bytes);
    EXPECT_TRUE(serves_data());
  }

  // Reads the stopped array's members with none of the product's code.
  void expect_documented_layout(int k, int m, int r) {
    const auto label = nlohmann::json::parse(expect(0, {"examine", disks_[0], "--json"}).out)[0];
    const size_t chunk = label["chunk_bytes"];
    const Words members = snapshot(disks_);
    ASSERT_EQ(std::ssize(members), k + m);
    for (size_t stripe = 0; stripe < data_.size() / k / chunk; ++stripe) {
      const int first_parity = k + r - 1 - static_cast<int>(stripe % (k + r));
      const auto chunk_in = [&](int slot) {
        return members[slot].substr(label["data_offset_bytes"].get<size_t>() + stripe * chunk,
                                    chunk);
      };
      Words parities(m, std::string(chunk, 0));
      for (int i = 0; i < k; ++i) {
        const std::string bytes = data_.substr((stripe * k + i) * chunk, chunk);
        ASSERT_TRUE(chunk_in((first_parity + r + i) % (k + r)) == bytes) << stripe;
        for (int j = 0; j < m; ++j) add_multiple(documented_coefficient(j, i), bytes, parities[j]);
      }
      for (int j = 0; j < m; ++j) {
        ASSERT_TRUE(chunk_in(j < r ? (first_parity + j) % (k + r) : k + j) == parities[j])
            << stripe;
      }
    }
  }

  static void add_multiple(uint8_t factor, const std::string& bytes, std::string& sum) {
    std::array<char, 256> products{};
    for (int i = 0; i < 256; ++i)
      products[i] = static_cast<char>(gf_product(factor, static_cast<uint8_t>(i)));
    for (size_t i = 0; i < bytes.size(); ++i) {
      sum[i] = static_cast<char>(sum[i] ^ products[static_cast<uint8_t>(bytes[i])]);
    }
  }

  void kill_daemon() {
    end_daemon(SIGKILL);
    wait_until("its worker has died too", [&] { return status().state == "stopped"; });
  }

  void begin_slowly(const Words& command) {
    expect(0, {"limit", "tank", "1M"});
    expect(0, command);
  }

  std::mt19937_64 random_{19};
};

TEST_F(Growth, ThreeAndThreeGrowsThroughKillsAndALossThenRotatesThenTakesLargerMembers) {
  create_filled(3, 3);
  configure("task_rate_limit = \"1M\"");
  start();
  disks_ = disks_ + Words{make_disk("d6.img"), make_disk("d7.img")};
  expect(0, {"grow", "tank", disks_[6], disks_[7]});
  write_until(15);
  ::kill(status().worker_pid, SIGKILL);
  wait_until("there is a new worker", [&] { return status().worker_restarts == 1; });
  write_until(30);
  kill_daemon();
  fs::remove(disks_[1]);
  start();
  write_until(45);
  ASSERT_TRUE(status().final_size_bytes);
  expect(0, {"add", "tank", make_disk("d1.img")});
  finish();
  EXPECT_EQ(status().can_lose, 3);
  EXPECT_EQ(status().size_bytes, 20 * kMiB);
  stop();
  expect_documented_layout(5, 3, 2);

  start();
  expect(0, {"reshape", "tank", "--layout", "rotating"});
  write_until(10);
  kill_daemon();
  start();
  finish();
  stop();
  expect_documented_layout(5, 3, 3);

  start();
  for (const std::string& disk : disks_) fs::resize_file(disk, 12 * kMiB);
  expect(0, {"grow", "tank"});
  finish();
  EXPECT_GE(status().size_bytes, 40 * kMiB);
  write_here_and_there();
  expect(0, {"scrub", "tank", "--check-only", "--wait"});
  EXPECT_EQ(status().checksums->covered_bytes, status().used_bytes);
  stop();
  expect_documented_layout(5, 3, 3);
}

TEST_F(Growth, DumpExamineAndAReadOnlyStartWorkInTheMiddle) {
  create_filled(2, 2);
  start();
  disks_.push_back(make_disk("new.img"));
  begin_slowly({"grow", "tank", disks_.back()});
  write_until(20);
  expect(0, {"pause", "tank"});
  EXPECT_SAYS(expect(0, {"status", "tank"}), "growing   to 12 MiB");
  EXPECT_SAYS(expect(2, {"cancel", "tank"}), "cannot be undone");
  EXPECT_SAYS(expect(2, {"add-parity", "tank", make_disk("p.img")}), "gfraid wait tank");
  kill_daemon();

  const Words before = snapshot(disks_);
  EXPECT_TRUE(dumps_data(disks_));
  EXPECT_TRUE(dumps_data(Words(disks_.begin() + 2, disks_.end())));
  EXPECT_SAYS(expect(0, {"examine", "--json", disks_.back()}), "\"old_data_members\": 2");
  expect(2, Words{"dump", "--md"} + disks_);
  start({"--read-only"});
  EXPECT_TRUE(serves_data());
  stop();
  EXPECT_TRUE(snapshot(disks_) == before);

  start();
  finish();
}

TEST_F(Growth, ADryRunAndEveryRefusalWriteNothing) {
  create_filled(2, 1);
  const Words others{make_disk("blank"), make_disk("small", 5 * kMiB), make_disk("ext2")};
  ASSERT_EQ(run({"mke2fs", "-q", others[2]}).status, 0);
  const Words before = snapshot(disks_ + others);
  const Outcome forecast = expect(0, {"grow", "tank", others[0], "--dry-run"});
  EXPECT_SAYS(forecast, "to 12 MiB, 3+1");
  EXPECT_SAYS(forecast, "takes about");
  EXPECT_TRUE(snapshot(disks_ + others) == before);

  start();
  EXPECT_SAYS(expect(2, {"grow", "tank", others[2], others[1], "--force"}), "too small");
  EXPECT_SAYS(expect(2, {"grow", "tank", others[0], others[2]}), "holds ext2");
  EXPECT_SAYS(expect(2, {"grow", "tank", others[0], disks_[1], "--force"}), "in use as slot 1");
  EXPECT_SAYS(expect(2, {"grow", "tank"}), "already uses all");
  EXPECT_SAYS(expect(2, {"reshape", "tank", "--layout", "md"}), "has that layout already");
  expect(0, {"fail", "tank", "0"});
  EXPECT_SAYS(expect(2, {"grow", "tank", others[0]}), "must be healthy first");
  EXPECT_TRUE(snapshot(others) == Words(before.begin() + 3, before.end()));
  EXPECT_EQ(status().members.size(), 3);
}

TEST_F(Growth, WithNoDaemonItTakesLargerReplacementsAndATableElsewhereGrowsToo) {
  create_filled(2, 1);
  expect(0, {"checksums", "tank", "on", "--table", path("sums")});
  for (int slot = 0; slot < 3; ++slot) {
    disks_[slot] = make_disk(fmt::format("large{}.img", slot), 300 * kMiB);
    expect(0, {"replace", "tank", std::to_string(slot), disks_[slot]});
  }
  EXPECT_SAYS(expect(0, {"grow", "tank"}), "resize2fs");
  start();
  const uint64_t last = status().size_bytes - kMiB;
  EXPECT_GT(last, 570 * kMiB);
  client().write(last, data_.substr(0, kMiB));
  EXPECT_TRUE(client().read(0, data_.size()) == data_);
  expect(0, {"scrub", "tank", "--check-only", "--wait"});
  expect(0, {"wait", "tank"});
  EXPECT_EQ(status().checksums->covered_bytes, status().used_bytes);
}

}  // namespace
}  // namespace gfraid::test
