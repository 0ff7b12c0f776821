// The NBD server, against libnbd and against clients that libnbd is too well behaved to imitate.

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <libnbd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <thread>

#include "frontend/frontend.h"
#include "frontend/listener.h"
#include "frontend/memory_volume.h"
#include "frontend/nbd/connection.h"
#include "frontend/nbd/server.h"
#include "runtime/reactor.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;
using Bytes = std::string;
using Client = std::unique_ptr<nbd_handle, void (*)(nbd_handle*)>;

constexpr uint64_t kSize = MemoryVolume::kDefaults.size_bytes;
constexpr uint16_t kRead = 0;
constexpr uint16_t kWrite = 1;
constexpr uint16_t kDisconnect = 2;

Bytes random_bytes(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint64_t> words(count / 8 + 1);
  std::ranges::generate(words, std::ref(random));
  return {reinterpret_cast<const char*>(words.data()), count};
}

Bytes big_endian(uint64_t value, int width) {
  Bytes bytes;
  while (width-- > 0) bytes += static_cast<char>(value >> (8 * width));
  return bytes;
}

Bytes request(uint16_t type, uint64_t cookie, uint64_t offset, uint64_t length, int flags = 0) {
  return big_endian(0x25609513, 4) + big_endian(flags, 2) + big_endian(type, 2) +
         big_endian(cookie, 8) + big_endian(offset, 8) + big_endian(length, 4);
}

Bytes reply(uint64_t cookie, uint32_t error = 0) {
  return big_endian(0x67446698, 4) + big_endian(error, 4) + big_endian(cookie, 8);
}

Bytes option(uint32_t type, const Bytes& data) {
  return "IHAVEOPT" + big_endian(type, 4) + big_endian(data.size(), 4) + data;
}

Bytes read_at(const Client& client, uint64_t offset, size_t length) {
  Bytes bytes(length, '?');
  EXPECT_EQ(nbd_pread(client.get(), bytes.data(), length, offset, 0), 0) << nbd_get_error();
  return bytes;
}

int error_of(int result) { return result < 0 ? nbd_get_errno() : 0; }

int write_at(const Client& client, uint64_t offset, const Bytes& bytes, uint32_t flags = 0) {
  return error_of(nbd_pwrite(client.get(), bytes.data(), bytes.size(), offset, flags));
}

template <class Condition>
void wait_until(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

class RawClient {
 public:
  explicit RawClient(const fs::path& path) : socket_(socket(AF_UNIX, SOCK_STREAM, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.string().copy(address.sun_path, sizeof(address.sun_path) - 1);
    EXPECT_EQ(connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
  }

  void send(const Bytes& bytes) {
    EXPECT_EQ(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  // Less than `count` if the server hangs up.
  Bytes receive(size_t count) {
    Bytes bytes(count, '?');
    bytes.resize(std::max<ssize_t>(recv(socket_.get(), bytes.data(), count, MSG_WAITALL), 0));
    return bytes;
  }

  void greet(uint32_t flags = 3) {
    EXPECT_EQ(receive(18), "NBDMAGICIHAVEOPT" + big_endian(3, 2));
    send(big_endian(flags, 4));
  }

  void open() {
    greet();
    send(option(1, ""));
    EXPECT_EQ(receive(10).substr(0, 8), big_endian(kSize, 8));
  }

  // The type of the next reply to an option. Error N is given as -100 - N.
  int option_reply() {
    const Bytes header = receive(20);
    if (header.size() != 20) return -1;
    if (header[19] != 0) receive(static_cast<uint8_t>(header[19]));
    return header[12] == 0 ? header[15] : -100 - header[15];
  }

 private:
  FileDescriptor socket_;
};

class Nbd : public testing::Test {
 protected:
  Nbd() {
    std::string pattern = "/tmp/gfraid-nbd-XXXXXX";
    folder_ = mkdtemp(pattern.data());
    options_ = {"tank", folder_ / "nbd.sock"};
  }
  ~Nbd() override {
    server_.reset();
    fs::remove_all(folder_);
  }

  void start(const VolumeInfo& info = MemoryVolume::kDefaults) {
    server_.reset();
    volume_.emplace(info);
    server_ = serve_nbd(*volume_, std::array{&first_, &second_}, options_);
  }

  std::string start_error() {
    try {
      start();
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  static Client unconnected(const char* name = "") {
    Client client(nbd_create(), nbd_close);
    nbd_set_export_name(client.get(), name);
    nbd_set_strict_mode(client.get(), 0);
    return client;
  }

  int connect(const Client& client) const {
    return error_of(nbd_connect_unix(client.get(), options_.socket_path.c_str()));
  }

  Client client() const {
    Client client = unconnected();
    EXPECT_EQ(connect(client), 0) << nbd_get_error();
    return client;
  }

  RawClient raw_client() const {
    RawClient client(options_.socket_path);
    client.open();
    return client;
  }

  fs::path folder_;
  NbdOptions options_;
  std::optional<MemoryVolume> volume_;
  Reactor first_;
  Reactor second_;
  std::unique_ptr<Frontend> server_;
};

TEST_F(Nbd, DescribesTheExport) {
  start();
  const Client c = client();
  EXPECT_EQ(nbd_get_size(c.get()), kSize);
  EXPECT_EQ(nbd_get_block_size(c.get(), LIBNBD_SIZE_MINIMUM), 512);
  EXPECT_EQ(nbd_get_block_size(c.get(), LIBNBD_SIZE_PREFERRED), 64 * kKiB);
  EXPECT_EQ(nbd_get_block_size(c.get(), LIBNBD_SIZE_MAXIMUM), 32 * kMiB);
  for (const auto can :
       {nbd_can_flush, nbd_can_fua, nbd_can_trim, nbd_can_zero, nbd_can_multi_conn}) {
    EXPECT_EQ(can(c.get()), 1);
  }
  EXPECT_EQ(nbd_is_read_only(c.get()), 0);
  EXPECT_EQ(nbd_is_rotational(c.get()), 0);
}

TEST_F(Nbd, AnswersToItsNameAndTheEmptyOneInEveryKindOfHandshake) {
  start();
  // Without the first flag, libnbd uses EXPORT_NAME; without the second it expects padding.
  for (const uint32_t flags : {0, 1, 2, 3}) {
    for (const std::string name : {"", "tank", "tan", "tanks"}) {
      const Client c = unconnected(name.c_str());
      nbd_set_handshake_flags(c.get(), flags);
      ASSERT_EQ(nbd_connect_unix(c.get(), options_.socket_path.c_str()) == 0,
                name.empty() || name == "tank");
      if (nbd_aio_is_ready(c.get()) == 0) continue;
      EXPECT_EQ(read_at(c, 0, 512), Bytes(512, 0));
    }
  }
}

TEST_F(Nbd, ListsInformsAndAborts) {
  start();
  const Client c = unconnected("other");
  nbd_set_opt_mode(c.get(), true);
  ASSERT_EQ(connect(c), 0);
  std::string names;
  const auto collect = [](void* list, const char* name, const char*) {
    *static_cast<std::string*>(list) += name;
    return 0;
  };
  EXPECT_EQ(nbd_opt_list(c.get(), {collect, &names}), 1);
  EXPECT_EQ(names, "tank");
  EXPECT_EQ(error_of(nbd_opt_info(c.get())), ENOENT);
  nbd_set_export_name(c.get(), "tank");
  EXPECT_EQ(nbd_opt_info(c.get()), 0);
  EXPECT_EQ(nbd_get_size(c.get()), kSize);
  EXPECT_EQ(nbd_opt_abort(c.get()), 0);
}

TEST_F(Nbd, RefusesBadOptionsAndCarriesOn) {
  constexpr int kUnsupported = -101;
  constexpr int kInvalid = -103;
  constexpr int kTooBig = -109;
  start();
  RawClient c(options_.socket_path);
  c.greet();
  const std::vector<std::pair<Bytes, int>> cases{
      {option(99, Bytes(nbd::kMaxOptionBytes, 'x')), kUnsupported},
      {option(3, "x"), kInvalid},
      {option(7, ""), kInvalid},
      {option(7, big_endian(0xffffffff, 4) + big_endian(0, 2)), kInvalid},
      {option(7, big_endian(1, 4) + big_endian(0, 2)), kInvalid},
      {option(6, big_endian(0, 4) + big_endian(2, 2) + big_endian(3, 2)), kInvalid},
      {"IHAVEOPT" + big_endian(7, 4) + big_endian(nbd::kMaxOptionBytes + 1, 4), kTooBig}};
  for (const auto& [message, answer] : cases) {
    c.send(message);
    EXPECT_EQ(c.option_reply(), answer);
  }
  EXPECT_EQ(c.receive(1), "");
}

TEST_F(Nbd, HangsUpOnWhatIsNotTheProtocol) {
  start();
  RawClient flags(options_.socket_path);
  flags.greet(7);
  EXPECT_EQ(flags.receive(1), "");
  RawClient magic(options_.socket_path);
  magic.greet();
  magic.send(Bytes(16, 0));
  EXPECT_EQ(magic.receive(1), "");
  for (const Bytes& message : {Bytes(28, 'x'), request(kWrite, 1, 0, 0xfffff000)}) {
    RawClient c = raw_client();
    c.send(message);
    EXPECT_EQ(c.receive(1), "");
  }
}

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

// Each round is a burst of writes and then a burst of reads, all of different sizes.
void run_bursts(const Client& client, uint64_t base, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto finish = [&] {
    while (nbd_aio_in_flight(client.get()) > 0) ASSERT_GE(nbd_poll(client.get(), -1), 0);
  };
  for (int round = 0; round < 3; ++round) {
    const Bytes written = random_bytes(8 * kMiB, random());
    Bytes read(written.size(), '?');
    for (const bool writing : {true, false}) {
      for (size_t at = 0, length = 0; at < written.size(); at += length) {
        length = std::min((random() % (1 << random() % 10) + 1) * 512, written.size() - at);
        ASSERT_GT(writing ? nbd_aio_pwrite(client.get(), &written[at], length, base + at, {}, 0)
                          : nbd_aio_pread(client.get(), &read[at], length, base + at, {}, 0),
                  0);
      }
      finish();
    }
    ASSERT_TRUE(read == written) << "seed " << seed;
  }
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

TEST_F(Nbd, BoundsTheConnections) {
  start();
  std::vector<RawClient> clients;
  while (clients.size() < nbd::kMaxConnections) clients.push_back(raw_client());
  EXPECT_EQ(RawClient(options_.socket_path).receive(1), "");
  clients.pop_back();
  wait_until([&] { return RawClient(options_.socket_path).receive(1) == "N"; });
}

TEST_F(Nbd, StopAnswersWhatIsInFlightAndWaitsForNoClient) {
  start();
  RawClient silent(options_.socket_path);
  RawClient idle = raw_client();
  RawClient deaf = raw_client();
  deaf.send(request(kRead, 1, kMiB, 16 * kMiB));
  RawClient busy = raw_client();
  volume_->held_offset = 0;
  busy.send(request(kWrite, 1, 0, 512) + Bytes(512, 'a'));
  wait_until([&] { return volume_->held_requests == 1; });

  const std::jthread stopper([&] { server_->stop(); });
  EXPECT_EQ(idle.receive(1), "");
  volume_->held_offset = MemoryVolume::kNowhere;
  EXPECT_EQ(busy.receive(17), reply(1));
  EXPECT_FALSE(fs::exists(options_.socket_path));
}

TEST_F(Nbd, TheSocketIsPrivateAndReplacesOnlyAStaleOne) {
  {
    const FileDescriptor other = listen_on_unix_socket(options_.socket_path);
    EXPECT_NE(start_error().find("another program"), std::string::npos);
  }
  const mode_t mask = umask(0);
  EXPECT_EQ(start_error(), "");
  umask(mask);
  EXPECT_EQ(fs::status(options_.socket_path).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  server_->stop();
  std::ofstream(options_.socket_path) << "precious";
  EXPECT_NE(start_error().find("not a socket"), std::string::npos);
  EXPECT_EQ(fs::file_size(options_.socket_path), 8);
}

TEST_F(Nbd, ListensAtALongPath) {
  const fs::path deep = folder_ / std::string(200, 'd');
  fs::create_directory(deep);
  fs::create_directory_symlink(deep, folder_ / "short");
  options_.socket_path = deep / "nbd.sock";
  start();
  options_.socket_path = folder_ / "short/nbd.sock";
  EXPECT_EQ(read_at(client(), 0, 512), Bytes(512, 0));
}

std::string free_port() {
  const FileDescriptor probe(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  EXPECT_EQ(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return std::to_string(ntohs(address.sin_port));
}

TEST_F(Nbd, ServesTcpWhenToldTo) {
  for (const char* address : {"", "10809", ":10809", "127.0.0.1:", "127.0.0.1:70000"}) {
    options_.tcp_address = address;
    EXPECT_NE(start_error().find("not a TCP address"), std::string::npos) << address;
  }
  const std::string port = free_port();
  options_.tcp_address = "127.0.0.1:" + port;
  start();
  const Client c = unconnected("tank");
  ASSERT_EQ(nbd_connect_tcp(c.get(), "127.0.0.1", port.c_str()), 0) << nbd_get_error();
  run_bursts(c, 0, 4);
}

}  // namespace
}  // namespace gfraid
