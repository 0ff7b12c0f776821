// How an NBD client arrives and leaves: the socket, the handshake, and the server's stop.

#include <arpa/inet.h>
#include <sys/stat.h>

#include <fstream>

#include "frontend/listener.h"
#include "frontend/nbd/protocol.h"
#include "frontend/nbd/server.h"
#include "frontend/nbd_fixture.h"

namespace gfraid::test {
namespace {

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
      {option(99, Bytes(3 * nbd::kMaxOptionBytes + 1, 'x')), kUnsupported},
      {option(3, Bytes(2 * nbd::kMaxOptionBytes, 'x')), kInvalid},
      {option(7, Bytes(nbd::kMaxOptionBytes + 6, 0)), kTooBig},
      {"IHAVEOPT" + big_endian(7, 4) + big_endian(nbd::kMaxSkipBytes + 1, 4), kTooBig}};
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
  RawClient long_name(options_.socket_path);
  long_name.greet();
  long_name.send(option(1, Bytes(nbd::kMaxOptionBytes, 'x') + "tank"));
  EXPECT_EQ(long_name.receive(1), "");
  for (const Bytes& message : {Bytes(28, 'x'), request(kWrite, 1, 0, 0xfffff000)}) {
    RawClient c = raw_client();
    c.send(message);
    EXPECT_EQ(c.receive(1), "");
  }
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

TEST_F(Nbd, StopTellsClientsAndLetsThemLeave) {
  constexpr int kShutdown = -107;
  options_.grace_at_stop = std::chrono::hours(1);
  start();
  std::jthread stopper;
  RawClient haggling(options_.socket_path);
  haggling.greet();
  RawClient late = raw_client();
  RawClient slow = raw_client();
  slow.send(request(kRead, 1, 0, 16 * kMiB));
  ASSERT_EQ(slow.receive(16), reply(1));
  read_at(client(), 0, 32 * kMiB);  // Needs the slow reader's buffers.

  stopper = std::jthread([&] { server_->stop(); });
  wait_until([&] {
    haggling.send(option(99, ""));
    return haggling.option_reply() == kShutdown;
  });
  late.send(request(kWrite, 2, 0, 512) + Bytes(512, 'a') + request(kRead, 3, 0, 512));
  EXPECT_EQ(late.receive(32), reply(2, 108) + reply(3, 108));
  EXPECT_TRUE(slow.receive(16 * kMiB) == Bytes(16 * kMiB, 0));
  haggling.send(option(2, ""));
  EXPECT_EQ(haggling.option_reply(), 1);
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
}  // namespace gfraid::test
