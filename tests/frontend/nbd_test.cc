// NBD requests and their replies.

#include "frontend/nbd/connection.h"
#include "frontend/nbd_fixture.h"

namespace gfraid::test {
namespace {

TEST_F(Nbd, PassesEachCommandOnWithItsFlags) {
  start();
  const Client c = client();
  EXPECT_EQ(write_at(c, 512, Bytes(1024, 'a')), 0);
  EXPECT_EQ(volume_->last_request(), "write 512+1024");
  EXPECT_EQ(write_at(c, 0, Bytes(kMiB, 'a'), LIBNBD_CMD_FLAG_FUA), 0);
  EXPECT_EQ(volume_->last_request(), "write 0+1048576 fua");
  EXPECT_EQ(nbd_zero(c.get(), 512, 512, LIBNBD_CMD_FLAG_NO_HOLE | LIBNBD_CMD_FLAG_FUA), 0);
  EXPECT_EQ(volume_->last_request(), "zero 512+512 fua");
  EXPECT_EQ(read_at(c, 0, 1536), Bytes(512, 'a') + Bytes(512, 0) + Bytes(512, 'a'));
  EXPECT_EQ(nbd_zero(c.get(), kSize, 0, 0), 0);
  EXPECT_EQ(volume_->last_request(), "zero 0+67108864 hole");
  EXPECT_EQ(nbd_trim(c.get(), 4096, 8192, LIBNBD_CMD_FLAG_FUA), 0);
  EXPECT_EQ(volume_->last_request(), "discard 8192+4096 fua");
  EXPECT_EQ(nbd_flush(c.get(), 0), 0);
  EXPECT_EQ(volume_->last_request(), "flush 0+0");
}

TEST_F(Nbd, RefusesBadRequestsAndStaysInStep) {
  start();
  RawClient c = raw_client();
  const std::vector<std::pair<Bytes, uint32_t>> cases{
      {request(kRead, 1, 1, 512), 22},
      {request(kRead, 1, 0, 513), 22},
      {request(kRead, 1, kSize, 512), 22},
      {request(kRead, 1, UINT64_MAX - 511, 1024), 22},
      {request(kRead, 1, 0, 32 * kMiB + 512), 22},
      {request(kRead, 1, 0, 512, 2), 22},
      {request(kRead, 1, 0, 0), 0},
      {request(kWrite, 1, 0, 0), 0},
      {request(kWrite, 1, 0, 3) + "abc", 22},
      {request(kWrite, 1, 0, 512, 4) + Bytes(512, 'x'), 22},
      {request(kWrite, 1, kSize - 512, 1024) + Bytes(1024, 'x'), 28},
      {request(kWrite, 1, 0, 32 * kMiB + 512) + Bytes(32 * kMiB + 512, 'x'), 22},
      {request(4, 1, kSize, 512), 22},
      {request(6, 1, kSize, 512), 28},
      {request(77, 1, 0, 512), 22}};
  for (const auto& [message, error] : cases) {
    c.send(message);
    EXPECT_EQ(c.receive(16), reply(1, error));
  }
  EXPECT_EQ(volume_->last_request(), "nothing 0+0");
}

TEST_F(Nbd, HoldsOnlyClientsThatAskedToTheVolumesSectors) {
  VolumeInfo info = MemoryVolume::kDefaults;
  info.sector_bytes = 4096;
  start(info);
  for (const bool asks : {true, false}) {
    const Client c = unconnected("tank");
    nbd_set_request_block_size(c.get(), asks);
    nbd_set_strict_mode(c.get(), 0);
    ASSERT_EQ(nbd_connect_unix(c.get(), options_.socket_path.c_str()), 0);
    EXPECT_EQ(write_at(c, 512, Bytes(512, 'a')), asks ? EINVAL : 0);
    EXPECT_EQ(read_at(c, 0, 4096)[512], asks ? 0 : 'a');
  }
}

TEST_F(Nbd, KeepsAReadOnlyVolumeUnchanged) {
  VolumeInfo info = MemoryVolume::kDefaults;
  info.read_only = true;
  start(info);
  const Client c = client();
  EXPECT_EQ(nbd_is_read_only(c.get()), 1);
  EXPECT_EQ(write_at(c, 0, Bytes(512, 'a')), EPERM);
  EXPECT_EQ(error_of(nbd_zero(c.get(), 512, 0, 0)), EPERM);
  EXPECT_EQ(error_of(nbd_trim(c.get(), 512, 0, 0)), EPERM);
  EXPECT_EQ(nbd_flush(c.get(), 0), 0);
  EXPECT_EQ(read_at(c, 0, 512), Bytes(512, 0));
}

TEST_F(Nbd, ReportsAnErrorInAnyPartOfARequest) {
  start();
  const Client c = client();
  Bytes bytes(32 * kMiB, '?');
  for (const uint64_t offset : {uint64_t{0}, 32 * kMiB - 1}) {
    volume_->bad_offset = offset;
    EXPECT_EQ(write_at(c, 0, Bytes(bytes.size(), 'a')), EIO);
    EXPECT_EQ(error_of(nbd_pread(c.get(), bytes.data(), bytes.size(), 0, 0)), EIO);
  }
  EXPECT_EQ(read_at(c, 0, 512), Bytes(512, 'a'));
}

TEST_F(Nbd, CarriesTheLargestRequestInTheSmallestPieces) {
  VolumeInfo info = MemoryVolume::kDefaults;
  info.chunk_bytes = 4096;
  info.stripe_bytes = 3 * 4096;
  start(info);
  const Client c = client();
  const Bytes bytes = random_bytes(info.max_payload_bytes, 1);
  EXPECT_EQ(write_at(c, 512, bytes), 0);
  EXPECT_TRUE(read_at(c, 512, bytes.size()) == bytes);
}

TEST_F(Nbd, ServesManyBusyConnectionsFromFewBuffers) {
  VolumeInfo info = MemoryVolume::kDefaults;
  info.max_payload_bytes = 512 * kKiB;
  start(info);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (uint64_t i = 0; i < 4; ++i) {
    threads.emplace_back([this, i] { run_bursts(client(), i * 8 * kMiB, i); });
  }
}

TEST_F(Nbd, RepliesOutOfOrderAndFinishesBeforeADisconnect) {
  start();
  volume_->held_offset = 0;
  RawClient c = raw_client();
  c.send(request(kWrite, 1, 0, 512) + Bytes(512, 'a') + request(kRead, 2, 512, 512) +
         request(kDisconnect, 3, 0, 0));
  EXPECT_EQ(c.receive(528), reply(2) + Bytes(512, 0));
  volume_->held_offset = MemoryVolume::kNowhere;
  EXPECT_EQ(c.receive(17), reply(1));
  EXPECT_EQ(read_at(client(), 0, 512), Bytes(512, 'a'));
}

TEST_F(Nbd, BoundsTheRequestsInFlight) {
  start();
  volume_->held_offset = 0;
  RawClient c = raw_client();
  Bytes flood;
  for (int i = 0; i < 1000; ++i) flood += request(kRead, 1, 0, 512);
  c.send(flood);
  wait_until([&] { return volume_->held_requests >= nbd::kMaxRequestsInFlight; });
  EXPECT_EQ(read_at(client(), 512, 512), Bytes(512, 0));
  EXPECT_EQ(volume_->allocations, nbd::kMaxRequestsInFlight + 1);
  volume_->held_offset = MemoryVolume::kNowhere;
  EXPECT_EQ(c.receive(1000 * 528).size(), 1000 * 528);
}

// In the tests of stalls, the bystander's 32 MiB read needs every buffer there is.
TEST_F(Nbd, AStalledWriterHoldsNoBuffersAndCanCarryOn) {
  start();
  const Bytes bytes = random_bytes(2 * kMiB, 2);
  for (const size_t before_stall : {0, 700, 100'001}) {
    const uint64_t offset = 32 * kMiB + before_stall / 512 * 512;
    const unsigned allocations = volume_->allocations;
    RawClient c = raw_client();
    c.send(request(kWrite, 1, offset, bytes.size()) + bytes.substr(0, before_stall));
    wait_until([&] { return volume_->allocations > allocations; });
    EXPECT_EQ(read_at(client(), 0, 32 * kMiB).size(), 32 * kMiB);
    c.send(bytes.substr(before_stall));
    EXPECT_EQ(c.receive(16), reply(1));
    EXPECT_TRUE(read_at(client(), offset, bytes.size()) == bytes);
  }
}

TEST_F(Nbd, AStalledReaderHoldsNoBuffersAndCanCarryOn) {
  start();
  const Bytes bytes = random_bytes(24 * kMiB, 3);
  ASSERT_EQ(write_at(client(), 0, bytes), 0);
  const unsigned allocations = volume_->allocations;
  RawClient c = raw_client();
  for (uint64_t i = 0; i < 4; ++i) c.send(request(kRead, i, i * 6 * kMiB, 6 * kMiB));
  wait_until([&] { return volume_->allocations >= allocations + 2; });
  EXPECT_EQ(read_at(client(), 0, 32 * kMiB).size(), 32 * kMiB);
  for (uint64_t i = 0; i < 4; ++i) {
    ASSERT_EQ(c.receive(16), reply(i));
    ASSERT_TRUE(c.receive(6 * kMiB) == bytes.substr(i * 6 * kMiB, 6 * kMiB));
  }
}

TEST_F(Nbd, AStalledReaderIsDroppedRatherThanSentDataThatWasLost) {
  start();
  RawClient c = raw_client();
  c.send(request(kRead, 1, 32 * kMiB, 16 * kMiB));
  ASSERT_EQ(c.receive(16), reply(1));
  read_at(client(), 0, 32 * kMiB);
  volume_->bad_offset = 47 * kMiB;
  EXPECT_LE(c.receive(16 * kMiB).size(), 15 * kMiB);
}

TEST_F(Nbd, ClientsThatHangUpInMidRequestLeaveNothingBehind) {
  start();
  const Bytes write = request(kWrite, 1, 0, kMiB) + Bytes(5000, 'a');
  for (const size_t length : {1, 27, 28, 5028}) raw_client().send(write.substr(0, length));
  raw_client().send(request(kRead, 1, 0, 32 * kMiB) + request(kRead, 2, 0, 32 * kMiB));
  EXPECT_EQ(read_at(client(), 512, 32 * kMiB).size(), 32 * kMiB);
}

}  // namespace
}  // namespace gfraid::test
