// The NBD server on a volume in memory, with libnbd, and with a client that sends what libnbd is
// too well behaved to.
#pragma once

#include <gtest/gtest.h>
#include <libnbd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <random>
#include <thread>

#include "base/file_descriptor.h"
#include "base/reactor.h"
#include "frontend/frontend.h"
#include "frontend/memory_volume.h"

namespace gfraid::test {

namespace fs = std::filesystem;
using Bytes = std::string;
using Client = std::unique_ptr<nbd_handle, void (*)(nbd_handle*)>;

inline constexpr uint64_t kSize = MemoryVolume::kDefaults.size_bytes;
inline constexpr uint16_t kRead = 0;
inline constexpr uint16_t kWrite = 1;
inline constexpr uint16_t kDisconnect = 2;

inline Bytes random_bytes(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint64_t> words(count / 8 + 1);
  std::ranges::generate(words, std::ref(random));
  return {reinterpret_cast<const char*>(words.data()), count};
}

inline Bytes big_endian(uint64_t value, int width) {
  Bytes bytes;
  while (width-- > 0) bytes += static_cast<char>(value >> (8 * width));
  return bytes;
}

inline Bytes request(uint16_t type, uint64_t cookie, uint64_t offset, uint64_t length,
                     int flags = 0) {
  return big_endian(0x25609513, 4) + big_endian(flags, 2) + big_endian(type, 2) +
         big_endian(cookie, 8) + big_endian(offset, 8) + big_endian(length, 4);
}

inline Bytes reply(uint64_t cookie, uint32_t error = 0) {
  return big_endian(0x67446698, 4) + big_endian(error, 4) + big_endian(cookie, 8);
}

inline Bytes option(uint32_t type, const Bytes& data) {
  return "IHAVEOPT" + big_endian(type, 4) + big_endian(data.size(), 4) + data;
}

inline Bytes read_at(const Client& client, uint64_t offset, size_t length) {
  Bytes bytes(length, '?');
  EXPECT_EQ(nbd_pread(client.get(), bytes.data(), length, offset, 0), 0) << nbd_get_error();
  return bytes;
}

inline int error_of(int result) { return result < 0 ? nbd_get_errno() : 0; }

inline int write_at(const Client& client, uint64_t offset, const Bytes& bytes, uint32_t flags = 0) {
  return error_of(nbd_pwrite(client.get(), bytes.data(), bytes.size(), offset, flags));
}

// Each round is a burst of writes and then a burst of reads, all of different sizes.
inline void run_bursts(const Client& client, uint64_t base, uint64_t seed) {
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
    options_ = {.export_name = "tank", .socket_path = folder_ / "nbd.sock", .grace_at_stop = {}};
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

}  // namespace gfraid::test
