// The models of disks, in modelled time alone. The figures are those of docs/modelled-disks.md.
#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "base/units.h"
#include "enclosure.h"

namespace gfraid::modelled {
namespace {

constexpr int64_t kDiskBytes = 4096 * kGiB;
constexpr int64_t kSmallBytes = 4 * kKiB;

// One disk, and a client that takes no time.
class Client {
 public:
  explicit Client(Profile profile, double slowness = 1) {
    enclosure_.add(profile, kDiskBytes);
    enclosure_.disk(0).set_slowness(slowness);
  }

  Seconds now() const { return now_; }
  const Traffic& traffic() const { return enclosure_.traffic(0); }

  void submit(Operation operation, Extent bytes = {}) {
    enclosure_.submit({operation, bytes, now_});
  }

  Request await_answer() {
    while (true) {
      if (const auto answer = enclosure_.take_answer(now_)) return answer->request;
      now_ = enclosure_.next_event();
      if (now_ == kNever) throw std::logic_error("no answer will come");
    }
  }

  Seconds time(Operation operation, Extent bytes = {}) {
    const Seconds start = now_;
    submit(operation, bytes);
    await_answer();
    return now_ - start;
  }

  Extent random_block() {
    const auto begin = static_cast<int64_t>(random_() % (kDiskBytes / kSmallBytes)) * kSmallBytes;
    return {begin, begin + kSmallBytes};
  }

  double random_reads_per_second(int depth) {
    return requests_per_second(Operation::read, depth, [this] { return random_block(); });
  }

  double streamed_megabytes_per_second(Operation operation) {
    int64_t end = 0;
    const auto next = [&end] {
      const int64_t begin = end;
      end += kMiB;
      return Extent{begin, end};
    };
    return requests_per_second(operation, 1, next) * kMiB / 1e6;
  }

 private:
  double requests_per_second(Operation operation, int depth, const std::function<Extent()>& next) {
    constexpr int kRequests = 4000;
    const Seconds start = now_;
    for (int sent = 0; sent < kRequests + depth; ++sent) {
      if (sent >= depth) await_answer();
      if (sent < kRequests) submit(operation, next());
    }
    time(Operation::flush);
    return kRequests / (now_ - start);
  }

  Enclosure enclosure_;
  Seconds now_ = 0;
  std::mt19937_64 random_{1};
};

TEST(ModelledHdd, ReadsFasterAtRandomFromADeepQueue) {
  EXPECT_NEAR(Client(Profile::hdd).random_reads_per_second(1), 120, 3);
  EXPECT_NEAR(Client(Profile::hdd).random_reads_per_second(32), 306, 10);
}

TEST(ModelledHdd, StreamsAtThePlattersRateEvenOneRequestAtATime) {
  EXPECT_NEAR(Client(Profile::hdd).streamed_megabytes_per_second(Operation::read), 200, 2);
  EXPECT_NEAR(Client(Profile::hdd).streamed_megabytes_per_second(Operation::write), 200, 2);
}

TEST(ModelledHdd, AFlushWaitsForTheCache) {
  Client client(Profile::hdd);
  for (int i = 0; i < 100; ++i) {
    EXPECT_LT(client.time(Operation::write, client.random_block()), 0.1e-3);
  }
  EXPECT_GT(client.time(Operation::flush), 100 * 1e-3);
  EXPECT_LT(client.time(Operation::flush), 0.1e-3);
}

TEST(ModelledHdd, AFlushHoldsBackLaterWrites) {
  Client client(Profile::hdd);
  client.time(Operation::write, client.random_block());
  client.submit(Operation::flush);
  client.submit(Operation::write, client.random_block());
  EXPECT_EQ(client.await_answer().operation, Operation::flush);
}

TEST(ModelledHdd, AFullCacheHoldsBackWrites) {
  Client client(Profile::hdd);
  for (int i = 0; i < 1256; ++i) client.time(Operation::write, client.random_block());
  EXPECT_GT(client.now(), 1000 * 1e-3);
}

TEST(ModelledHdd, FuaWaitsForItsOwnBytesAndItsStandInForAll) {
  const auto behind_dirty_blocks = [](Operation operation) {
    Client client(Profile::hdd);
    for (int i = 0; i < 100; ++i) client.time(Operation::write, client.random_block());
    return client.time(operation, client.random_block());
  };
  EXPECT_GT(behind_dirty_blocks(Operation::fua_write), 0.6e-3);
  EXPECT_LT(behind_dirty_blocks(Operation::fua_write), 32e-3);
  EXPECT_GT(behind_dirty_blocks(Operation::write_and_flush), 100e-3);
}

TEST(ModelledHdd, ReadsFromItsCacheWhatItHasJustRead) {
  Client client(Profile::hdd);
  const Extent block = client.random_block();
  EXPECT_GT(client.time(Operation::read, block), 0.6e-3);
  EXPECT_LT(client.time(Operation::read, block), 0.1e-3);
}

TEST(ModelledSsd, IsBoundByItsAccessTimeAndThenByItsChannels) {
  EXPECT_NEAR(Client(Profile::ssd).random_reads_per_second(1), 9240, 50);
  EXPECT_NEAR(Client(Profile::ssd).random_reads_per_second(32), 80000, 500);
}

TEST(ModelledSsd, StreamsNearItsLinksRate) {
  EXPECT_NEAR(Client(Profile::ssd).streamed_megabytes_per_second(Operation::read), 477, 2);
}

TEST(ModelledSsd, AFlushTakesTimeOnlyAfterAWrite) {
  Client client(Profile::ssd);
  client.time(Operation::write, client.random_block());
  EXPECT_NEAR(client.time(Operation::flush), 1e-3, 1e-9);
  EXPECT_EQ(client.time(Operation::flush), 0);
}

TEST(ModelledDisks, SlownessScalesEveryRate) {
  for (const Profile profile : {Profile::hdd, Profile::ssd}) {
    EXPECT_NEAR(Client(profile).random_reads_per_second(32) /
                    Client(profile, 10).random_reads_per_second(32),
                10, 0.2);
    EXPECT_NEAR(Client(profile).streamed_megabytes_per_second(Operation::write) /
                    Client(profile, 10).streamed_megabytes_per_second(Operation::write),
                10, 0.2);
  }
}

TEST(ModelledDisks, CountTheirTraffic) {
  Client client(Profile::hdd);
  client.time(Operation::read, {0, 512});
  client.time(Operation::write, {0, 1024});
  client.time(Operation::write_and_flush, {0, 2048});
  client.time(Operation::flush);
  const Traffic& traffic = client.traffic();
  EXPECT_EQ(traffic.reads, 1);
  EXPECT_EQ(traffic.read_bytes, 512);
  EXPECT_EQ(traffic.writes, 2);
  EXPECT_EQ(traffic.written_bytes, 3072);
  EXPECT_EQ(traffic.flushes, 2);
}

}  // namespace
}  // namespace gfraid::modelled
