// NBD's structured replies, and block status.

#include "frontend/nbd/protocol.h"
#include "frontend/nbd_fixture.h"

namespace gfraid::test {
namespace {

constexpr uint16_t kBlockStatus = 7;
constexpr uint32_t kStructuredReply = 8;
constexpr uint32_t kListContexts = 9;
constexpr uint32_t kSetContexts = 10;
constexpr int kAck = 1;
constexpr int kContext = 4;

Bytes with_length(const Bytes& text) { return big_endian(text.size(), 4) + text; }

Bytes queries(const std::vector<Bytes>& texts, const Bytes& name = "") {
  Bytes data = with_length(name) + big_endian(texts.size(), 4);
  for (const Bytes& text : texts) data += with_length(text);
  return data;
}

Bytes last_chunk(uint16_t type, uint64_t cookie, const Bytes& payload) {
  return big_endian(0x668e33ef, 4) + big_endian(1, 2) + big_endian(type, 2) +
         big_endian(cookie, 8) + with_length(payload);
}

Bytes error_chunk(uint64_t cookie, uint32_t error) {
  return last_chunk(0x8001, cookie, big_endian(error, 4) + big_endian(0, 2));
}

// The types of all the replies to an option.
std::vector<int> haggle(RawClient& client, uint32_t type, const Bytes& data) {
  client.send(option(type, data));
  std::vector<int> types{client.option_reply()};
  while (types.back() > kAck) types.push_back(client.option_reply());
  return types;
}

void begin_transmission(RawClient& client) {
  client.send(option(1, ""));
  EXPECT_EQ(client.receive(10).size(), 10);
}

RawClient structured_client(const fs::path& socket_path) {
  RawClient client(socket_path);
  client.greet();
  haggle(client, kStructuredReply, "");
  haggle(client, kSetContexts, queries({"base:allocation"}));
  begin_transmission(client);
  return client;
}

// Lengths and states, in turn.
std::vector<uint32_t> block_status(const Client& client, uint64_t offset, uint64_t length,
                                   uint32_t flags = 0) {
  std::vector<uint32_t> words;
  // NOLINTNEXTLINE(readability-non-const-parameter): libnbd sets the signature.
  const auto collect = [](void* list, const char*, uint64_t, uint32_t* first, size_t count, int*) {
    static_cast<std::vector<uint32_t>*>(list)->assign(first, first + count);
    return 0;
  };
  EXPECT_EQ(nbd_block_status(client.get(), length, offset, {collect, &words}, flags), 0)
      << nbd_get_error();
  return words;
}

TEST_F(Nbd, TellsDataFromHolesAndZeros) {
  using Words = std::vector<uint32_t>;
  start();
  const Client c = unconnected();
  nbd_add_meta_context(c.get(), LIBNBD_CONTEXT_BASE_ALLOCATION);
  ASSERT_EQ(connect(c), 0);
  EXPECT_EQ(nbd_can_df(c.get()), 1);
  ASSERT_EQ(write_at(c, kMiB, Bytes(kMiB, 'a')), 0);
  EXPECT_EQ(block_status(c, 0, kSize), (Words{kMiB, 3, kMiB, 0, 30 * kMiB, 3, 32 * kMiB, 1}));
  EXPECT_EQ(block_status(c, 512, kSize - 512, LIBNBD_CMD_FLAG_REQ_ONE), (Words{kMiB - 512, 3}));
  EXPECT_EQ(block_status(c, kMiB, 512, LIBNBD_CMD_FLAG_REQ_ONE), (Words{512, 0}));

  Bytes striped;
  while (striped.size() < kMiB) striped += Bytes(512, 'a') + Bytes(512, 0);
  ASSERT_EQ(write_at(c, 0, striped), 0);
  EXPECT_EQ(block_status(c, 0, kSize).size(), 2 * nbd::kMaxExtents);
}

TEST_F(Nbd, GivesTheBlockStatusOfAReadOnlyVolume) {
  VolumeInfo info = MemoryVolume::kDefaults;
  info.read_only = true;
  start(info);
  RawClient c = structured_client(options_.socket_path);
  c.send(request(kBlockStatus, 1, 0, 512));
  EXPECT_EQ(c.receive(32),
            last_chunk(5, 1, big_endian(1, 4) + big_endian(512, 4) + big_endian(3, 4)));
}

TEST_F(Nbd, ServesALibnbdThatWantsSimpleReplies) {
  start();
  const Client c = unconnected();
  nbd_set_request_structured_replies(c.get(), false);
  ASSERT_EQ(connect(c), 0);
  EXPECT_EQ(nbd_can_df(c.get()), 0);
  run_bursts(c, 0, 5);
}

TEST_F(Nbd, ListsAndSetsItsMetadataContext) {
  using Types = std::vector<int>;
  const Types found{kContext, kAck};
  const Types none{kAck};
  const Types invalid{-103};
  start();
  RawClient c(options_.socket_path);
  c.greet();
  EXPECT_EQ(haggle(c, kSetContexts, queries({"base:allocation"})), invalid);
  EXPECT_EQ(haggle(c, kStructuredReply, "x"), invalid);
  EXPECT_EQ(haggle(c, kStructuredReply, ""), none);
  EXPECT_EQ(haggle(c, kListContexts, queries({})), found);
  EXPECT_EQ(haggle(c, kListContexts, queries({"base:"}, "tank")), found);
  EXPECT_EQ(haggle(c, kSetContexts, queries({})), none);
  EXPECT_EQ(haggle(c, kSetContexts, queries({"base:"})), none);
  for (const uint32_t type : {kListContexts, kSetContexts}) {
    EXPECT_EQ(haggle(c, type, queries({"x:y", "base:allocation", "base:allocation"})), found);
    EXPECT_EQ(haggle(c, type, queries({"x:y", "base:other", ""})), none);
    EXPECT_EQ(haggle(c, type, queries({}, "other")), Types{-106});
    EXPECT_EQ(haggle(c, type, Bytes(nbd::kMaxOptionBytes + 8, 0)), Types{-109});
    const Bytes whole = queries({"base:allocation"}, "tank");
    EXPECT_EQ(haggle(c, type, whole + "x"), invalid);
    for (size_t length = 0; length < whole.size(); ++length) {
      EXPECT_EQ(haggle(c, type, whole.substr(0, length)), invalid);
    }
  }
  // The last choice failed, so none is in force.
  begin_transmission(c);
  c.send(request(kBlockStatus, 1, 0, 512));
  EXPECT_EQ(c.receive(26), error_chunk(1, 22));
}

TEST_F(Nbd, RefusesBadRequestsInChunksAndStaysInStep) {
  start();
  volume_->bad_offset = kMiB;
  RawClient c = structured_client(options_.socket_path);
  const std::vector<std::pair<Bytes, Bytes>> cases{
      {request(kRead, 1, 1, 512), error_chunk(1, 22)},
      {request(kRead, 2, 0, 512, 8), error_chunk(2, 22)},
      {request(kRead, 3, kMiB, 512), error_chunk(3, 5)},
      {request(kRead, 4, 0, 0), last_chunk(0, 4, "")},
      {request(kRead, 5, 512, 512, 4), last_chunk(1, 5, big_endian(512, 8) + Bytes(512, 0))},
      {request(kBlockStatus, 6, 0, 0), error_chunk(6, 22)},
      {request(kBlockStatus, 7, 0, 513), error_chunk(7, 22)},
      {request(kBlockStatus, 8, kSize, 512), error_chunk(8, 22)},
      {request(kBlockStatus, 9, 0, 512, 4), error_chunk(9, 22)},
      {request(kWrite, 10, 0, 512, 8) + Bytes(512, 'x'), reply(10, 22)}};
  for (const auto& [message, answer] : cases) {
    c.send(message);
    EXPECT_EQ(c.receive(answer.size()), answer);
  }

  RawClient simple = raw_client();
  simple.send(request(kBlockStatus, 1, 0, 512) + request(kRead, 2, 0, 512, 4));
  EXPECT_EQ(simple.receive(32), reply(1, 22) + reply(2, 22));
}

TEST_F(Nbd, AStalledReaderOfChunksHoldsNoBuffersAndCanCarryOn) {
  start();
  const Bytes bytes = random_bytes(12 * kMiB, 6);
  ASSERT_EQ(write_at(client(), 0, bytes), 0);
  const unsigned allocations = volume_->allocations;
  RawClient c = structured_client(options_.socket_path);
  c.send(request(kRead, 0, 0, 6 * kMiB) + request(kBlockStatus, 1, 0, 512) +
         request(kRead, 2, 6 * kMiB, 6 * kMiB));
  wait_until([&] { return volume_->allocations >= allocations + 2; });
  EXPECT_EQ(read_at(client(), 0, 32 * kMiB).size(), 32 * kMiB);
  const Bytes expected =
      last_chunk(1, 0, big_endian(0, 8) + bytes.substr(0, 6 * kMiB)) +
      last_chunk(5, 1, big_endian(1, 4) + big_endian(512, 4) + big_endian(0, 4)) +
      last_chunk(1, 2, big_endian(6 * kMiB, 8) + bytes.substr(6 * kMiB));
  EXPECT_TRUE(c.receive(expected.size()) == expected);
}

}  // namespace
}  // namespace gfraid::test
