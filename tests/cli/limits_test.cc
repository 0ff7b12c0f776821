// Input past the stated limits, to the real programs under a cap on memory and processor time.

#include <sys/socket.h>

#include <array>

#include "cli/fixture.h"
#include "daemon/socket.h"
#include "frontend/listener.h"
#include "frontend/nbd/server.h"

namespace gfraid::test {
namespace {

using namespace std::string_literals;

void send_to(const FileDescriptor& socket, const std::string& bytes) {
  send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

// Throws unless the other side hangs up.
std::string all_from(const FileDescriptor& socket) {
  std::string bytes;
  wait_until("the daemon hangs up", [&] {
    std::array<char, 65536> piece{};
    const ssize_t got = recv(socket.get(), piece.data(), piece.size(), MSG_DONTWAIT);
    if (got > 0) bytes.append(piece.data(), got);
    return got == 0 || (got < 0 && errno != EAGAIN);
  });
  return bytes;
}

std::string repeated(const std::string& piece, size_t total_bytes) {
  std::string text;
  while (text.size() + piece.size() <= total_bytes) text += piece;
  return text;
}

class Limits : public CliTest {
 protected:
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "a sanitizer's own memory is past the cap";
#endif
    create(2, 1, 3 * kGiB);
    configure("cache_size = \"48 MiB\"\nshards = 1");
  }

  // A daemon that this starts has the same caps. Each thread's stack counts as data.
  Outcome capped(const Words& arguments) const {
    return run(Words{"prlimit", fmt::format("--data={}", 256 * kMiB),
                     fmt::format("--stack={}", kMiB), "--cpu=20", "gfraid"} +
               arguments);
  }

  void start_capped() const { ASSERT_EQ(capped({"start", "tank"}).status, 0); }

  std::string answer_to(const std::string& socket_path, const std::string& message) const {
    const FileDescriptor socket = connect_to_unix_socket(socket_path);
    send_to(socket, message);
    return all_from(socket);
  }

  void expect_unharmed() {
    data_ = random_bytes(kMiB, 1);
    client().write(0, data_);
    EXPECT_TRUE(client().read(0, data_.size()) == data_);
    EXPECT_SAYS(expect(0, {"stop", "tank"}), "has stopped");
  }
};

TEST_F(Limits, ConfigsOfAnySizeAndShapeAreRefused) {
  const std::string valid = contents_of(config_path());
  const size_t room = kMiB - valid.size();
  std::string tables;
  for (int i = 0; tables.size() < room - 1000; ++i) {
    tables += fmt::format("[k{}{}]\n", i, repeated(".a", 500));
  }
  for (const auto& [extra, complaint] : std::vector<std::pair<std::string, std::string>>{
           {std::string(room, 'k'), "limit of 16 KiB"},
           {"k = [\n" + repeated("{},\n", room - 10) + "]", "no such key"},
           {"k = " + repeated("[\n", room - 10), "depth"},
           {tables, "no such key"},
           {std::string(room + 1, '\n'), "limit of 1 MiB"}}) {
    put_file(config_path(), valid + extra);
    EXPECT_SAYS(capped({"start", "tank"}), complaint);
  }
  fs::resize_file(config_path(), 64 * kGiB);
  EXPECT_SAYS(capped({"start", "tank"}), "limit of 1 MiB");
  fs::remove(config_path());
  ASSERT_EQ(run({"mkfifo", config_path()}).status, 0);
  EXPECT_SAYS(capped({"start", "tank"}), "not a regular file");

  fs::remove(config_path());
  put_file(config_path(), valid + std::string(room, '\n'));
  EXPECT_SAYS(capped({"status", "tank"}), "stopped [UUU]");
}

TEST_F(Limits, ControlRequestsOfAnySizeAndShapeAreRefused) {
  start_capped();
  const size_t room = kMaxRequestBytes - 100;
  for (const auto& [message, complaint] : std::vector<std::pair<std::string, std::string>>{
           {std::string(300 * kMiB, ' '), "limit of 512 KiB"},
           {"[" + repeated("{},", room) + "{}]", "over 1024 values"},
           {std::string(room, '['), "nested"},
           {R"({"command": "fail", "member": ")" + std::string(room, 'x') + "\"}", "no member"},
           {R"({"command": "limit", "bytes_per_second": 1e300})", "not whole"},
           {R"({"command": "add", "devices": ["d0.img"]})", "relative"},
           {R"({"command": "add", "devices": ["/\u0000"]})", "NUL"}}) {
    const std::string answer = answer_to(control_socket(), message + "\n");
    EXPECT_NE(answer.find(complaint), std::string::npos) << answer.substr(0, 200);
    EXPECT_LT(answer.size(), 8 * kKiB) << complaint;
  }
  EXPECT_SAYS(capped(Words{"add", "tank"} + Words(kMaxMembers + 1, "x")), "at most 128 devices");
  expect_unharmed();
}

TEST_F(Limits, StalledControlClientsMakeWayForOthers) {
  start_capped();
  std::vector<FileDescriptor> stalled(3 * kMaxControlConnections);
  for (FileDescriptor& socket : stalled) {
    socket = connect_to_unix_socket(control_socket());
    send_to(socket, std::string(100 * kKiB, ' '));
  }
  const std::optional<Reply> reply =
      ask(control_socket(), {.command = "status"}, std::chrono::minutes(2));
  EXPECT_TRUE(reply.value().report) << reply->error;
  EXPECT_NE(all_from(stalled.front()).find("too many clients"), std::string::npos);
  expect_unharmed();
}

TEST_F(Limits, SilentClientsAreSentAway) {
  start_capped();
  const FileDescriptor control = connect_to_unix_socket(control_socket());
  const FileDescriptor nbd = connect_to_unix_socket(nbd_socket());
  EXPECT_NE(all_from(control).find("nothing came"), std::string::npos);
  EXPECT_TRUE(all_from(nbd).starts_with("NBDMAGIC"));
  expect_unharmed();
}

TEST_F(Limits, NbdOptionsRequestsAndConnectionsAreBounded) {
  start_capped();
  const std::string four_gib = "\xff\xff\xf0\0"s;
  const std::string option = "\0\0\0\3IHAVEOPT\0\0\0"s;
  const std::string hello = option + "\1\0\0\0\0"s;
  const auto request = [](char type, const std::string& length) {
    return "\x25\x60\x95\x13\0\0\0"s + type + "COOKIE42" + std::string(8, 0) + length;
  };
  EXPECT_NE(answer_to(nbd_socket(), option + '\7' + four_gib).find("65536 bytes long at most"),
            std::string::npos);
  EXPECT_TRUE(answer_to(nbd_socket(), hello + request(0, four_gib) + request(2, four_gib))
                  .ends_with("\0\0\0\x16"s + "COOKIE42"));
  EXPECT_FALSE(answer_to(nbd_socket(), hello + request(1, four_gib)).ends_with("COOKIE42"));

  // Each asks for more than the daemon's whole memory, and takes none of it.
  const std::string greedy = hello + repeated(request(0, "\2\0\0\0"s), 16 * 28);
  std::vector<FileDescriptor> clients(nbd::kMaxConnections);
  for (FileDescriptor& socket : clients) {
    wait_until("there is room for a client", [&] {
      socket = connect_to_unix_socket(nbd_socket());
      char first = 0;
      return recv(socket.get(), &first, 1, 0) == 1;
    });
    send_to(socket, &socket < &clients[8] ? greedy : hello);
  }
  EXPECT_EQ(answer_to(nbd_socket(), ""), "");
  expect(0, {"status", "tank"});
  clients.clear();
  wait_until("there is room again",
             [&] { return !answer_to(nbd_socket(), "\xff\xff\xff\xff").empty(); });
  expect_unharmed();
}

}  // namespace
}  // namespace gfraid::test
