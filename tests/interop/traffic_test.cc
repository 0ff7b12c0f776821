// The real daemon under random requests: against a model, and killed in the middle of them.

#include "interop/traffic.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <future>
#include <random>
#include <thread>

#include "interop/history.h"
#include "support/sandbox.h"

namespace gfraid::test {
namespace {

namespace fs = std::filesystem;
using Kind = Request::Kind;

struct Shape {
  int data_members;
  int parity_members;
  std::string layout;
  uint64_t chunk_kib;
  int shards;
  std::string consistency;
  uint64_t member_mib;  // Of which 4 hold no data.

  uint64_t stripe_bytes() const { return data_members * chunk_kib * kKiB; }
};

std::string name_shape(const testing::TestParamInfo<Shape>& test) {
  const Shape& shape = test.param;
  return fmt::format("{}plus{}_{}_{}k_{}", shape.data_members, shape.parity_members, shape.layout,
                     shape.chunk_kib, shape.consistency);
}

class Served : public testing::TestWithParam<Shape>, public Sandbox {
 protected:
  void SetUp() override {
    const Shape& shape = GetParam();
    disks_ = create(shape.data_members, shape.parity_members, shape.member_mib * kMiB,
                    {"--layout", shape.layout, "--chunk", fmt::format("{}k", shape.chunk_kib)});
    // A small cache overflows, and is quick to allocate.
    configure(
        fmt::format("shards = {}\nconsistency = \"{}\"\ncache_size = \"{} KiB\"", shape.shards,
                    shape.consistency,
                    (33 * kMiB + shape.shards * (2 * kMiB + 4 * shape.stripe_bytes())) / kKiB));
    fs::create_directory(path("drawer"));
    start();
    volume_ = client().fill(random_());
  }

  NbdClient client() const { return NbdClient(nbd_socket()); }
  Traffic traffic(uint64_t requests) {
    return {nbd_socket(), GetParam().stripe_bytes(), random_(), requests};
  }
  fs::path in_drawer(const fs::path& disk) const { return path("drawer") / disk.filename(); }

  std::mt19937_64 random_{GetParam().stripe_bytes()};
  Words disks_;
  std::string volume_;  // What it must hold.
};

class Model : public Served {
 protected:
  void exercise() {
    const uint64_t requests = GetParam().stripe_bytes() > kMiB ? 100 : 600;
    traffic(requests).run([this](const NbdClient& connection, const Request& request) {
      const std::string found = request.send(connection);
      if (request.kind == Kind::read) {
        if (volume_.compare(request.offset, request.length, found) == 0) return;
        throw Error("wrong bytes in a read of {} at {}", request.length, request.offset);
      }
      const bool is_trim = request.kind == Kind::trim;
      std::ranges::copy(is_trim ? read_trimmed(connection, request) : request.bytes(),
                        &volume_[request.offset]);
    });
    ASSERT_TRUE(client().read_all() == volume_);
  }

  std::string read_trimmed(const NbdClient& connection, const Request& request) const {
    const std::string zeros(kSectorBytes, '\0');
    std::string found = connection.read(request.offset, request.length);
    for (uint64_t at = 0; at < request.length; at += kSectorBytes) {
      const std::string sector = found.substr(at, kSectorBytes);
      if (sector != zeros && volume_.compare(request.offset + at, kSectorBytes, sector) != 0) {
        throw Error("a trim left neither zeros nor the old bytes at {}", request.offset + at);
      }
    }
    return found;
  }

  // A stripe has data on all but m members, so with m + 1 gone each has some that cannot be had.
  void expect_errors_and_no_wrong_byte() const {
    const NbdClient connection = client();
    const uint64_t chunk_bytes = GetParam().chunk_kib * kKiB;
    uint64_t errors = 0;
    for (uint64_t at = 0; at < volume_.size(); at += chunk_bytes) {
      try {
        ASSERT_EQ(volume_.compare(at, chunk_bytes, connection.read(at, chunk_bytes)), 0) << at;
      } catch (const Error&) {
        ASSERT_EQ(nbd_get_errno(), EIO);
        ++errors;
      }
    }
    EXPECT_GE(errors, volume_.size() / GetParam().stripe_bytes());
    EXPECT_THROW(connection.write(0, volume_.substr(0, kBlockBytes), LIBNBD_CMD_FLAG_FUA), Error);
  }
};

TEST_P(Model, MatchesUpToMLossesAndGivesErrorsPastThem) {
  const int parities = GetParam().parity_members;
  std::ranges::shuffle(disks_, random_);
  for (int lost = 0; lost <= parities; ++lost) {
    SCOPED_TRACE(fmt::format("{} lost", lost));
    ASSERT_EQ(status().can_lose, parities - lost);
    ASSERT_NO_FATAL_FAILURE(exercise());
    // Members go in turn from a running array and from a stopped one.
    const bool is_failed_first = lost % 2 == 1 && lost < parities;
    if (is_failed_first) {
      expect(0, {"fail", "tank", disks_[lost]});
      ASSERT_NO_FATAL_FAILURE(exercise());
    }
    stop();
    if (lost < parities) fs::remove(disks_[lost]);
    start();
    ASSERT_TRUE(client().read_all() == volume_);
  }

  fs::remove(disks_[parities]);
  wait_until("the array has failed", [this] { return status().state == "failed"; });
  expect_errors_and_no_wrong_byte();
  end_daemon(SIGTERM);
  expect(2, {"start", "tank"});
}

INSTANTIATE_TEST_SUITE_P(Shapes, Model,
                         testing::Values(Shape{2, 1, "md", 4, 1, "fast", 6},
                                         Shape{8, 3, "md", 64, 3, "fast", 6},
                                         Shape{3, 3, "md", 1024, 2, "fast", 12},
                                         Shape{5, 2, "md", 256, 2, "strict", 7},
                                         Shape{7, 4, "rotating", 4, 4, "fast", 6},
                                         Shape{2, 3, "rotating", 1024, 2, "strict", 12},
                                         Shape{4, 8, "rotating", 16, 2, "fast", 6}),
                         name_shape);

class Kill : public Served {
 protected:
  History write_until_killed() {
    History history;
    std::promise<void> is_due;
    const uint64_t notes_before_kill = 20 + random_() % 200;
    std::future<void> writer = std::async(std::launch::async, [&, plan = traffic(UINT64_MAX)] {
      try {
        record(plan, [&](const Note& note) {
          history.push_back(note);
          if (history.size() == notes_before_kill) is_due.set_value();
        });
      } catch (const Error&) {
        if (history.size() < notes_before_kill) is_due.set_exception(std::current_exception());
      }
    });
    is_due.get_future().get();
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 2000));
    const Outcome outcome = end_daemon(SIGKILL);
    EXPECT_EQ(outcome.status, 128 + SIGKILL) << outcome;
    writer.get();
    return history;
  }

  // Each comes back as it was, or is replaced by a blank one.
  void refill(const Words& slots) {
    for (const std::string& disk : slots) {
      fs::rename(in_drawer(disk), disk);
      if (random_() % 2 == 0) make_disk(fs::path(disk).filename(), GetParam().member_mib * kMiB);
    }
    expect(0, Words{"add", "tank"} + slots);
    wait_until("the array is whole", [this] {
      const Report report = status();
      return !report.task && report.can_lose == GetParam().parity_members;
    });
  }
};

TEST_P(Kill, FiftyTimesWithMMembersLostKeepsEveryFlushedByte) {
  const Shape& shape = GetParam();
  uint64_t durable_writes = 0;
  uint64_t excused_sectors = 0;
  for (int round = 0; round < 50; ++round) {
    const History history = write_until_killed();
    std::ranges::shuffle(disks_, random_);
    const Words lost(disks_.begin(), disks_.begin() + shape.parity_members);
    for (const std::string& disk : lost) fs::rename(disk, in_drawer(disk));
    start();
    // Nothing vouches for the parity where stripes skipped the log.
    if (shape.consistency == "fast") expect(1, {"scrub", "tank", "--trust-parity", "--wait"});

    std::string after = client().read_all();
    const Verdict verdict =
        judge(volume_, history, after, shape.consistency == "fast" ? shape.stripe_bytes() : 0);
    ASSERT_EQ(verdict.wrong_offsets, std::vector<uint64_t>()) << "round " << round;
    durable_writes += verdict.durable_writes;
    excused_sectors += verdict.excused_sectors;
    volume_ = std::move(after);
    refill(lost);
  }
  EXPECT_GT(durable_writes, 500U);
  fmt::print("{} flushed writes kept, {} sectors excused\n", durable_writes, excused_sectors);
  expect(0, {"scrub", "tank", "--check-only", "--wait"});
}

INSTANTIATE_TEST_SUITE_P(Shapes, Kill,
                         testing::Values(Shape{5, 3, "md", 16, 2, "strict", 5},
                                         Shape{3, 1, "md", 64, 2, "fast", 6},
                                         Shape{3, 2, "md", 128, 2, "strict", 6},
                                         Shape{5, 3, "rotating", 4, 2, "strict", 5}),
                         name_shape);

TEST(Judge, AllowsWhatIsPromisedAndNothingElse) {
  constexpr uint64_t kStripeBytes = 2 * kSectorBytes;
  const Request flushed{Kind::write, 0, 0, kSectorBytes, 1};
  const Request late{Kind::write, 0, kSectorBytes, kSectorBytes, 2};
  const Request whole{Kind::write, 0, kStripeBytes, kStripeBytes, 3};
  const Request flush;
  const History history{{flushed, 0, 0}, {flushed, 0, 1}, {late, 1, 0}, {flush, 2, 0},
                        {late, 1, 1},    {flush, 2, 1},   {whole, 3, 0}};
  const std::string old(kSectorBytes, 'o');
  const std::string junk(kSectorBytes, 'j');
  const auto wrong = [&](const std::string& after, uint64_t excused_stripe_bytes) {
    return judge(old + old + old + old, history, after, excused_stripe_bytes).wrong_offsets;
  };
  using Offsets = std::vector<uint64_t>;
  EXPECT_EQ(wrong(flushed.bytes() + old + old + old, 0), Offsets{});
  EXPECT_EQ(wrong(flushed.bytes() + late.bytes() + whole.bytes(), 0), Offsets{});
  EXPECT_EQ(wrong(old + old + old + junk, 0), (Offsets{0, 3 * kSectorBytes}));
  EXPECT_EQ(wrong(flushed.bytes() + junk + junk + junk, kStripeBytes), Offsets{kSectorBytes});
}

}  // namespace
}  // namespace gfraid::test
