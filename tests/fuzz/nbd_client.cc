// An NBD client's bytes, from its flags to its requests. The numbers here are the protocol's.

#include <string_view>
#include <utility>

#include "base/check.h"
#include "frontend/nbd/protocol.h"
#include "fuzz/targets.h"

namespace gfraid::fuzz {
namespace {

constexpr uint64_t kExportName = 1;
constexpr uint64_t kGo = 7;
constexpr uint64_t kStructuredReply = 8;
constexpr uint64_t kListContexts = 9;
constexpr uint64_t kSetContexts = 10;
constexpr uint64_t kAck = 1;

std::string big_endian(uint64_t value, int width) {
  std::string bytes;
  while (width-- > 0) bytes += static_cast<char>(value >> (8 * width));
  return bytes;
}

std::string_view take(std::string_view& bytes, size_t count) {
  GFRAID_CHECK(count <= bytes.size());
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

uint64_t take_number(std::string_view& bytes, size_t width) {
  uint64_t value = 0;
  for (const char byte : take(bytes, width)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Usually `right`.
std::string field(Input& input, uint64_t right, int width) {
  return big_endian(input.one_in(16) ? input.number() : right, width);
}

std::string make_queries(Input& input) {
  const size_t count = input.below(3);
  std::string data = field(input, count, 4);
  for (size_t i = 0; i < count; ++i) {
    const std::string query =
        input.one_in(4) ? input.text(20) : input.pick({"base:allocation", "base:"});
    data += field(input, query.size(), 4) + query;
  }
  return data;
}

std::string make_option(Input& input) {
  const auto option = input.pick<uint64_t>(
      {kGo, kExportName, 2, 3, 6, kStructuredReply, kListContexts, kSetContexts, 11});
  std::string data = input.one_in(4) ? input.text(12) : input.pick({"", "tank"});
  if (option == kGo || option == 6) {
    const size_t wishes = input.below(3);
    data.insert(0, field(input, data.size(), 4));
    data += field(input, wishes, 2) + std::string(2 * wishes, 0);
  } else if (option == kListContexts || option == kSetContexts) {
    data.insert(0, field(input, data.size(), 4));
    data += make_queries(input);
  }
  if (input.one_in(32)) data.resize(nbd::kMaxOptionBytes - 1 + input.below(3));
  std::string bytes = field(input, 0x49484156454f5054, 8);
  bytes += field(input, option, 4);
  return bytes + field(input, data.size(), 4) + data;
}

// Every reply is whole and names its option, and only the last one ends the answer.
uint64_t last_reply_type(std::string_view output, uint64_t option) {
  uint64_t type = 0;
  while (!output.empty()) {
    GFRAID_CHECK(type != kAck && type >> 31 == 0);
    GFRAID_CHECK(take_number(output, 8) == 0x3e889045565a9 && take_number(output, 4) == option);
    type = take_number(output, 4);
    take(output, take_number(output, 4));
  }
  GFRAID_CHECK(type == kAck || type >> 31 == 1);
  return type;
}

bool is_export(std::string_view name) { return name.empty() || name == "tank"; }

bool shake_hands(std::string_view client, const VolumeInfo& volume) {
  nbd::Handshake handshake("tank", volume);
  // Nothing if the server has hung up, or the client has.
  const auto feed = [&]() -> std::optional<std::string_view> {
    const size_t wanted = handshake.wanted_bytes();
    GFRAID_CHECK(wanted <= nbd::kMaxOptionBytes);
    if (wanted == 0 || wanted > client.size()) return std::nullopt;
    const std::string_view bytes = take(client, wanted);
    // A copy of the exact size lets AddressSanitizer see a read past its end.
    const std::vector<char> copy(bytes.begin(), bytes.end());
    handshake.receive(std::as_bytes(std::span(copy)));
    return bytes;
  };

  nbd::Terms terms;
  feed();
  while (std::optional<std::string_view> header = feed()) {
    const bool has_magic = take(*header, 8) == "IHAVEOPT";
    const uint64_t option = take_number(*header, 4);
    const uint64_t length = take_number(*header, 4);
    if (!has_magic || length > nbd::kMaxSkipBytes) {
      GFRAID_CHECK(handshake.wanted_bytes() == 0 && !handshake.succeeded());
      return false;
    }
    if (length > client.size()) return false;
    std::string_view data = client.substr(0, length);
    for (uint64_t fed = 0; fed < length; fed += feed().value().size()) {
      GFRAID_CHECK(handshake.output().empty());
    }
    std::string_view output = text_of(handshake.output());
    if (option == kExportName) {
      GFRAID_CHECK(handshake.wanted_bytes() == 0 && handshake.succeeded() == is_export(data));
      GFRAID_CHECK(!handshake.succeeded() || take_number(output, 8) == volume.size_bytes);
      continue;
    }
    const bool is_granted = last_reply_type(output, option) == kAck;
    if (option == kStructuredReply && is_granted) terms.structured_replies = true;
    if (option == kSetContexts) {
      terms.block_status = is_granted && output.find("base:allocation") != std::string_view::npos;
      GFRAID_CHECK(terms.structured_replies || !is_granted);
    }
    GFRAID_CHECK(handshake.terms().structured_replies == terms.structured_replies);
    GFRAID_CHECK(handshake.terms().block_status == terms.block_status);
    const bool is_agreed = is_granted && option == kGo;
    GFRAID_CHECK(handshake.succeeded() == is_agreed);
    GFRAID_CHECK(!is_agreed || is_export(take(data, take_number(data, 4))));
  }
  return handshake.succeeded();
}

// What Volume's methods take on trust.
void check_fit_for_volume(const BlockRequest& request, const VolumeInfo& volume) {
  if (request.operation == Operation::flush) return;
  const uint64_t end = request.offset + request.length;
  GFRAID_CHECK(request.operation != Operation::unsupported);
  GFRAID_CHECK(request.offset < end && end <= volume.size_bytes);
  GFRAID_CHECK((request.offset | end) % volume.sector_bytes == 0);
  GFRAID_CHECK(!request.has_payload() || request.length <= volume.max_payload_bytes);
  GFRAID_CHECK(request.only_looks() || !volume.read_only);
}

// `data_bytes` follow the head.
void check_chunk(std::string_view head, const nbd::Command& command, uint64_t type,
                 uint64_t data_bytes) {
  GFRAID_CHECK(take_number(head, 4) == 0x668e33ef && take_number(head, 2) == 1);
  GFRAID_CHECK(take_number(head, 2) == type && take_number(head, 8) == command.cookie);
  const uint64_t length = take_number(head, 4);
  GFRAID_CHECK(length == head.size() + data_bytes);
  if (type == 1) GFRAID_CHECK(take_number(head, 8) == command.request.offset);
  if (type == 0x8001) GFRAID_CHECK(take_number(head, 4) != 0 && take_number(head, 2) == 0);
}

void check_replies(const nbd::Command& command, bool reaches_volume, Errno error) {
  const BlockRequest& request = command.request;
  const nbd::ReplyHead plain(command.cookie, command.has_structured_reply, error);
  std::string_view reply = text_of(plain.bytes());
  if (!command.has_structured_reply) {
    GFRAID_CHECK(request.operation != Operation::extents && take_number(reply, 4) == 0x67446698);
    GFRAID_CHECK((take_number(reply, 4) == 0) == (error == 0));
    GFRAID_CHECK(take_number(reply, 8) == command.cookie && reply.empty());
    return;
  }
  check_chunk(reply, command, error == 0 ? 0 : 0x8001, 0);
  if (!reaches_volume) return;
  if (request.operation == Operation::read) {
    check_chunk(text_of(nbd::ReplyHead::of_read(command).bytes()), command, 1, request.length);
  } else {
    const Extent all{request.length, Extent::Kind::hole};
    check_chunk(text_of(nbd::ReplyHead::of_extents(command.cookie, {&all, 1}).bytes()), command, 5,
                0);
  }
}

void send_request(Input& input, const VolumeInfo& volume, nbd::Terms terms) {
  const uint64_t type = input.one_in(16) ? input.below(65536) : input.below(8);
  const uint64_t cookie = input.number();
  const uint64_t base = input.one_in(2) ? volume.size_bytes : 0;
  const uint64_t offset = base - input.number();
  const auto length = static_cast<uint32_t>(input.number());
  std::string header = field(input, 0x25609513, 4);
  header += field(input, input.one_in(2) ? 0 : input.below(16), 2);
  header += big_endian(type, 2) + big_endian(cookie, 8);
  header += big_endian(offset, 8) + big_endian(length, 4);

  const auto command =
      nbd::parse_command(std::as_bytes(std::span(header)).first<nbd::kRequestBytes>(), terms);
  GFRAID_CHECK(command.has_value() == header.starts_with("\x25\x60\x95\x13"));
  if (!command) return;
  const BlockRequest& request = command->request;
  GFRAID_CHECK(command->cookie == cookie && request.offset == offset && request.length == length);
  GFRAID_CHECK(command->data_bytes == (type == 1 ? length : 0));
  GFRAID_CHECK(command->disconnect == (type == 2));
  GFRAID_CHECK(command->has_structured_reply ==
               (terms.structured_replies && (type == 0 || type == 7)));
  GFRAID_CHECK(request.operation != Operation::extents || terms.block_status);

  const std::optional<Errno> answer = answer_without_volume(volume, request);
  if (!answer) check_fit_for_volume(request, volume);
  check_replies(*command, !answer, answer.value_or(input.byte()));
}

}  // namespace

bool nbd_client(Input input) {
  const VolumeInfo volume{.size_bytes = uint64_t{3} << (16 + input.below(46)),
                          .sector_bytes = input.pick<uint32_t>({512, 4096}),
                          .chunk_bytes = 64 * kKiB,
                          .stripe_bytes = 3 * 64 * kKiB,
                          .max_payload_bytes = 32 * kMiB,
                          .read_only = input.one_in(4),
                          .rotational = input.one_in(2)};
  if (input.one_in(16)) return shake_hands(input.rest(), volume);
  std::string client = field(input, input.below(4), 4);
  for (size_t options = 1 + input.below(4); options > 0; --options) client += make_option(input);
  const bool is_connected = shake_hands(client, volume);
  nbd::Terms terms{.structured_replies = input.one_in(2)};
  terms.block_status = terms.structured_replies && input.one_in(2);
  while (!input.empty()) send_request(input, volume, terms);
  return is_connected;
}

}  // namespace gfraid::fuzz
