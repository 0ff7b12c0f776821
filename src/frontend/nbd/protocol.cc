#include "frontend/nbd/protocol.h"

#include <algorithm>
#include <cerrno>
#include <concepts>
#include <iterator>
#include <string_view>
#include <utility>

#include "base/check.h"

namespace gfraid::nbd {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kGreetingMagic = 0x4e42444d41474943;
constexpr uint64_t kOptionMagic = 0x49484156454f5054;
constexpr uint64_t kOptionReplyMagic = 0x3e889045565a9;
constexpr uint32_t kRequestMagic = 0x25609513;
constexpr uint32_t kReplyMagic = 0x67446698;
constexpr uint32_t kChunkMagic = 0x668e33ef;

constexpr size_t kClientFlagsBytes = 4;
constexpr size_t kOptionHeaderBytes = 16;
constexpr size_t kExportPaddingBytes = 124;

constexpr uint16_t kFixedNewstyle = 1 << 0;
constexpr uint16_t kNoZeroes = 1 << 1;
constexpr uint16_t kHandshakeFlags = kFixedNewstyle | kNoZeroes;

constexpr uint32_t kOptionExportName = 1;
constexpr uint32_t kOptionAbort = 2;
constexpr uint32_t kOptionList = 3;
constexpr uint32_t kOptionStartTls = 5;
constexpr uint32_t kOptionInfo = 6;
constexpr uint32_t kOptionGo = 7;
constexpr uint32_t kOptionStructuredReply = 8;
constexpr uint32_t kOptionListMetaContext = 9;
constexpr uint32_t kOptionSetMetaContext = 10;

constexpr uint32_t kReplyAck = 1;
constexpr uint32_t kReplyServer = 2;
constexpr uint32_t kReplyInfo = 3;
constexpr uint32_t kReplyMetaContext = 4;
constexpr uint32_t kReplyUnsupported = (1U << 31) + 1;
constexpr uint32_t kReplyInvalid = (1U << 31) + 3;
constexpr uint32_t kReplyTlsRequired = (1U << 31) + 5;
constexpr uint32_t kReplyUnknownExport = (1U << 31) + 6;
constexpr uint32_t kReplyShutdown = (1U << 31) + 7;
constexpr uint32_t kReplyTooBig = (1U << 31) + 9;

constexpr uint16_t kInfoExport = 0;
constexpr uint16_t kInfoName = 1;
constexpr uint16_t kInfoBlockSize = 3;

constexpr uint16_t kHasFlags = 1 << 0;
constexpr uint16_t kReadOnly = 1 << 1;
constexpr uint16_t kSendFlush = 1 << 2;
constexpr uint16_t kSendFua = 1 << 3;
constexpr uint16_t kRotational = 1 << 4;
constexpr uint16_t kSendTrim = 1 << 5;
constexpr uint16_t kSendWriteZeroes = 1 << 6;
constexpr uint16_t kSendDoNotFragment = 1 << 7;
constexpr uint16_t kCanMultiConn = 1 << 8;

constexpr uint16_t kCommandRead = 0;
constexpr uint16_t kCommandWrite = 1;
constexpr uint16_t kCommandDisconnect = 2;
constexpr uint16_t kCommandFlush = 3;
constexpr uint16_t kCommandTrim = 4;
constexpr uint16_t kCommandWriteZeroes = 6;
constexpr uint16_t kCommandBlockStatus = 7;

constexpr uint16_t kFlagFua = 1 << 0;
constexpr uint16_t kFlagNoHole = 1 << 1;
constexpr uint16_t kFlagDoNotFragment = 1 << 2;
constexpr uint16_t kFlagOneExtent = 1 << 3;

constexpr uint16_t kLastChunk = 1 << 0;

constexpr uint16_t kChunkNone = 0;
constexpr uint16_t kChunkData = 1;
constexpr uint16_t kChunkBlockStatus = 5;
constexpr uint16_t kChunkError = (1U << 15) + 1;

constexpr std::string_view kBaseNamespace = "base:";
constexpr std::string_view kAllocationContext = "base:allocation";
constexpr uint32_t kAllocationId = 1;
constexpr uint32_t kStateHole = 1 << 0;
constexpr uint32_t kStateZero = 1 << 1;

constexpr std::string_view kLengthsAreWrong = "the lengths in this option do not add up";

// Removes a big-endian number from the front of `bytes`.
template <std::unsigned_integral T>
T take(std::span<const std::byte>& bytes) {
  GFRAID_CHECK(bytes.size() >= sizeof(T));
  T value = 0;
  for (const std::byte byte : bytes.first(sizeof(T))) {
    value = static_cast<T>(value << 8 | std::to_integer<T>(byte));
  }
  bytes = bytes.subspan(sizeof(T));
  return value;
}

template <class Output, std::unsigned_integral T>
void put_field(Output& output, T value) {
  for (size_t i = sizeof(T); i-- > 0;) *output++ = static_cast<std::byte>(value >> (8 * i));
}

template <class Output>
void put_field(Output& output, std::string_view text) {
  for (const char letter : text) *output++ = static_cast<std::byte>(letter);
}

// Writes numbers, big-endian and as wide as their types, and unterminated strings.
template <class Output, class... Fields>
void put([[maybe_unused]] Output output, const Fields&... fields) {
  (put_field(output, fields), ...);
}

// The export name in an INFO or GO option. The information requests after it are only checked for
// length, because every client is sent all the information.
std::optional<std::span<const std::byte>> parse_info_name(std::span<const std::byte> data) {
  constexpr size_t kFixedBytes = sizeof(uint32_t) + sizeof(uint16_t);
  if (data.size() < kFixedBytes) return std::nullopt;
  const size_t room = data.size() - kFixedBytes;
  const auto name_bytes = take<uint32_t>(data);
  if (name_bytes > room) return std::nullopt;
  std::span<const std::byte> wishes = data.subspan(name_bytes);
  const size_t count = take<uint16_t>(wishes);
  if (wishes.size() != count * sizeof(uint16_t)) return std::nullopt;
  return data.first(name_bytes);
}

// Removes a length, and a string of that length, from the front of `bytes`.
std::optional<std::span<const std::byte>> take_string(std::span<const std::byte>& bytes) {
  if (bytes.size() < sizeof(uint32_t)) return std::nullopt;
  const auto length = take<uint32_t>(bytes);
  if (length > bytes.size()) return std::nullopt;
  return std::exchange(bytes, bytes.subspan(length)).first(length);
}

bool spells(std::span<const std::byte> bytes, std::string_view text) {
  return std::ranges::equal(bytes, std::as_bytes(std::span(text)));
}

// Whether the queries of a META_CONTEXT option match base:allocation. Nothing if they are
// malformed. A list has wildcards: the bare namespace, and no query at all.
std::optional<bool> asks_for_allocation(std::span<const std::byte> data, bool is_list) {
  if (data.size() < sizeof(uint32_t)) return std::nullopt;
  auto queries = take<uint32_t>(data);
  bool matches = is_list && queries == 0;
  for (; queries > 0; --queries) {
    const std::optional<std::span<const std::byte>> query = take_string(data);
    if (!query) return std::nullopt;
    matches |= spells(*query, kAllocationContext) || (is_list && spells(*query, kBaseNamespace));
  }
  return data.empty() ? std::optional(matches) : std::nullopt;
}

unsigned allowed_flags(uint16_t type, Terms terms) {
  if (type == kCommandWriteZeroes) return kFlagFua | kFlagNoHole;
  if (type == kCommandBlockStatus) return kFlagFua | kFlagOneExtent;
  if (type == kCommandRead && terms.structured_replies) return kFlagFua | kFlagDoNotFragment;
  return kFlagFua;
}

Operation operation_of(uint16_t type, uint16_t flags, Terms terms) {
  if ((flags & ~allowed_flags(type, terms)) != 0) return Operation::unsupported;
  switch (type) {
    case kCommandRead:
      return Operation::read;
    case kCommandWrite:
      return Operation::write;
    case kCommandFlush:
      return Operation::flush;
    case kCommandTrim:
      return Operation::discard;
    case kCommandWriteZeroes:
      return Operation::write_zeroes;
    case kCommandBlockStatus:
      return terms.block_status ? Operation::extents : Operation::unsupported;
    default:
      return Operation::unsupported;
  }
}

// The protocol has its own numbers, which match errno's only on some machines.
uint32_t wire_error(Errno error) {
  switch (error) {
    case 0:
      return 0;
    case EPERM:
    case EROFS:
      return 1;
    case EINVAL:
      return 22;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return 28;
    case ESHUTDOWN:
      return 108;
    default:
      return 5;
  }
}

// A client that is told "zero" may skip a write of zeros. md would then find the old bytes, so a
// mere hole does not get that flag.
uint32_t wire_state(Extent::Kind kind) {
  if (kind == Extent::Kind::data) return 0;
  return kind == Extent::Kind::zeros ? kStateHole | kStateZero : kStateHole;
}

}  // namespace

Handshake::Handshake(std::string export_name, const VolumeInfo& volume, bool needs_tls)
    : export_name_(std::move(export_name)), volume_(volume), needs_tls_(needs_tls) {
  put(std::back_inserter(output_), kGreetingMagic, kOptionMagic, kHandshakeFlags);
}

void Handshake::resume_inside_tls() {
  GFRAID_CHECK(starts_tls());
  output_.clear();
  state_ = State::option_header;
  needs_tls_ = false;
  has_tls_ = true;
}

size_t Handshake::wanted_bytes() const {
  if (state_ == State::client_flags) return kClientFlagsBytes;
  if (state_ == State::option_header) return kOptionHeaderBytes;
  return state_ == State::option_data ? std::min(unread_bytes_, kMaxOptionBytes) : 0;
}

void Handshake::receive(std::span<const std::byte> input) {
  GFRAID_CHECK(!input.empty() && input.size() == wanted_bytes());
  output_.clear();
  if (state_ == State::client_flags) {
    receive_client_flags(input);
  } else if (state_ == State::option_header) {
    receive_option_header(input);
  } else {
    receive_option_data(input);
  }
}

template <class... Fields>
void Handshake::reply(uint32_t type, const Fields&... fields) {
  std::vector<std::byte> data;
  put(std::back_inserter(data), fields...);
  put(std::back_inserter(output_), kOptionReplyMagic, option_, type,
      static_cast<uint32_t>(data.size()), fields...);
}

void Handshake::receive_client_flags(std::span<const std::byte> input) {
  const auto flags = take<uint32_t>(input);
  pad_export_info_ = (flags & kNoZeroes) == 0;
  state_ = (flags & ~uint32_t{kHandshakeFlags}) == 0 ? State::option_header : State::failed;
}

void Handshake::receive_option_header(std::span<const std::byte> input) {
  const auto magic = take<uint64_t>(input);
  option_ = take<uint32_t>(input);
  option_bytes_ = unread_bytes_ = take<uint32_t>(input);
  if (magic != kOptionMagic) {
    state_ = State::failed;
  } else if (option_bytes_ > kMaxSkipBytes) {
    if (option_ != kOptionExportName) refuse_long_option();
    state_ = State::failed;
  } else if (option_bytes_ == 0) {
    answer_option({});
  } else {
    state_ = State::option_data;
  }
}

void Handshake::receive_option_data(std::span<const std::byte> input) {
  unread_bytes_ -= static_cast<uint32_t>(input.size());
  if (unread_bytes_ == 0) answer_option(input);
}

void Handshake::refuse_long_option() {
  reply(kReplyTooBig, fmt::format("an option may be {} bytes long at most", kMaxOptionBytes));
}

// If the option is longer than kMaxOptionBytes, `data` is only its last part.
void Handshake::answer_option(std::span<const std::byte> data) {
  state_ = State::option_header;
  if (option_ == kOptionExportName) {
    answer_export_name(data);
  } else if (option_ == kOptionAbort) {
    reply(kReplyAck);
    state_ = State::failed;
  } else if (shutting_down_) {
    reply(kReplyShutdown, "the array is stopping"sv);
  } else if (option_ == kOptionStartTls && (needs_tls_ || has_tls_)) {
    answer_start_tls(data);
  } else if (needs_tls_) {
    reply(kReplyTlsRequired, "this server takes only clients that have TLS, and a key"sv);
  } else if (option_ == kOptionList) {
    answer_list(data);
  } else if (option_ == kOptionInfo || option_ == kOptionGo) {
    answer_info(data);
  } else if (option_ == kOptionStructuredReply) {
    answer_structured_reply(data);
  } else if (option_ == kOptionListMetaContext || option_ == kOptionSetMetaContext) {
    answer_meta_context(data);
  } else {
    reply(kReplyUnsupported, "this server does not have that option"sv);
  }
}

// This option has no way to report an error.
void Handshake::answer_export_name(std::span<const std::byte> name) {
  const bool is_served =
      !shutting_down_ && !needs_tls_ && option_bytes_ <= kMaxOptionBytes && is_export(name);
  state_ = is_served ? State::succeeded : State::failed;
  if (!is_served) return;
  terms_.ignores_sectors = true;
  put(std::back_inserter(output_), volume_.size_bytes, transmission_flags(volume_, terms_));
  if (pad_export_info_) output_.resize(output_.size() + kExportPaddingBytes);
}

void Handshake::answer_start_tls(std::span<const std::byte> data) {
  if (has_tls_ || !data.empty()) return reply(kReplyInvalid, "TLS starts once, and with no data"sv);
  reply(kReplyAck);
  state_ = State::starting_tls;
}

void Handshake::answer_list(std::span<const std::byte> data) {
  if (!data.empty()) return reply(kReplyInvalid, "the list option takes no data"sv);
  reply(kReplyServer, static_cast<uint32_t>(export_name_.size()), export_name_);
  reply(kReplyAck);
}

void Handshake::answer_info(std::span<const std::byte> data) {
  if (option_bytes_ > kMaxOptionBytes) return refuse_long_option();
  const std::optional<std::span<const std::byte>> name = parse_info_name(data);
  if (!name) return reply(kReplyInvalid, kLengthsAreWrong);
  if (!is_export(*name)) return refuse_unknown_export();
  reply(kReplyInfo, kInfoExport, volume_.size_bytes, transmission_flags(volume_, terms_));
  reply(kReplyInfo, kInfoName, export_name_);
  reply(kReplyInfo, kInfoBlockSize, volume_.sector_bytes, volume_.chunk_bytes,
        volume_.max_payload_bytes);
  reply(kReplyAck);
  if (option_ != kOptionGo) return;
  state_ = State::succeeded;
  terms_.ignores_sectors = true;
  for (data = data.subspan(sizeof(uint32_t) + name->size() + sizeof(uint16_t)); !data.empty();) {
    if (take<uint16_t>(data) == kInfoBlockSize) terms_.ignores_sectors = false;
  }
}

void Handshake::answer_structured_reply(std::span<const std::byte> data) {
  if (!data.empty()) return reply(kReplyInvalid, "the structured reply option takes no data"sv);
  terms_.structured_replies = true;
  reply(kReplyAck);
}

void Handshake::answer_meta_context(std::span<const std::byte> data) {
  const bool is_list = option_ == kOptionListMetaContext;
  if (!is_list) terms_.block_status = false;  // Even a choice that fails replaces the one before.
  if (option_bytes_ > kMaxOptionBytes) return refuse_long_option();
  if (!is_list && !terms_.structured_replies) {
    return reply(kReplyInvalid, "ask for structured replies first"sv);
  }
  const std::optional<std::span<const std::byte>> name = take_string(data);
  const std::optional<bool> matches = asks_for_allocation(data, is_list);
  if (!name || !matches) return reply(kReplyInvalid, kLengthsAreWrong);
  if (!is_export(*name)) return refuse_unknown_export();
  if (*matches) reply(kReplyMetaContext, is_list ? 0 : kAllocationId, kAllocationContext);
  if (!is_list) terms_.block_status = *matches;
  reply(kReplyAck);
}

void Handshake::refuse_unknown_export() {
  reply(kReplyUnknownExport, fmt::format("the only export here is '{}'", export_name_));
}

bool Handshake::is_export(std::span<const std::byte> name) const {
  return name.empty() || spells(name, export_name_);
}

uint16_t transmission_flags(const VolumeInfo& volume, Terms terms) {
  uint16_t flags = kHasFlags | kSendFlush | kSendFua | kCanMultiConn;
  flags |= volume.read_only ? kReadOnly : kSendTrim | kSendWriteZeroes;
  if (volume.rotational) flags |= kRotational;
  if (terms.structured_replies) flags |= kSendDoNotFragment;
  return flags;
}

std::optional<Command> parse_command(std::span<const std::byte, kRequestBytes> header,
                                     Terms terms) {
  std::span<const std::byte> bytes = header;
  if (take<uint32_t>(bytes) != kRequestMagic) return std::nullopt;
  const auto flags = take<uint16_t>(bytes);
  const auto type = take<uint16_t>(bytes);
  const auto cookie = take<uint64_t>(bytes);
  const auto offset = take<uint64_t>(bytes);
  const auto length = take<uint32_t>(bytes);
  const bool returns_data = type == kCommandRead || type == kCommandBlockStatus;
  return Command{.cookie = cookie,
                 .request = {.operation = operation_of(type, flags, terms),
                             .offset = offset,
                             .length = length,
                             .fua = (flags & kFlagFua) != 0,
                             .may_deallocate = (flags & kFlagNoHole) == 0},
                 .data_bytes = type == kCommandWrite ? length : 0,
                 .disconnect = type == kCommandDisconnect,
                 .has_structured_reply = terms.structured_replies && returns_data,
                 .wants_one_extent = (flags & kFlagOneExtent) != 0};
}

SimpleReply parse_reply(std::span<const std::byte, kReplyBytes> header) {
  std::span<const std::byte> bytes = header.subspan(sizeof kReplyMagic);
  const auto error = take<uint32_t>(bytes);
  return {take<uint64_t>(bytes), error != 0};
}

template <class... Fields>
void ReplyHead::assign(const Fields&... fields) {
  static_assert((sizeof(Fields) + ...) <= kShortBytes);
  put(short_.begin(), fields...);
  short_bytes_ = (sizeof(Fields) + ...);
}

ReplyHead::ReplyHead(uint64_t cookie, bool is_structured, Errno error) {
  constexpr uint16_t kMessageBytes = 0;
  constexpr uint32_t kErrorBytes = sizeof(uint32_t) + sizeof(kMessageBytes);
  if (!is_structured) {
    assign(kReplyMagic, wire_error(error), cookie);
  } else if (error == 0) {
    assign(kChunkMagic, kLastChunk, kChunkNone, cookie, uint32_t{0});
  } else {
    assign(kChunkMagic, kLastChunk, kChunkError, cookie, kErrorBytes, wire_error(error),
           kMessageBytes);
  }
}

ReplyHead ReplyHead::of_read(const Command& command) {
  if (!command.has_structured_reply) return {command.cookie, false, 0};
  const BlockRequest& request = command.request;
  ReplyHead head;
  head.assign(kChunkMagic, kLastChunk, kChunkData, command.cookie,
              static_cast<uint32_t>(sizeof(request.offset) + request.length), request.offset);
  return head;
}

ReplyHead ReplyHead::of_extents(uint64_t cookie, std::span<const Extent> extents) {
  GFRAID_CHECK(!extents.empty() && extents.size() <= kMaxExtents);
  ReplyHead head;
  const auto output = std::back_inserter(head.long_);
  put(output, kChunkMagic, kLastChunk, kChunkBlockStatus, cookie,
      static_cast<uint32_t>(sizeof(kAllocationId) + extents.size() * 2 * sizeof(uint32_t)),
      kAllocationId);
  for (const Extent& extent : extents) {
    GFRAID_CHECK(extent.length > 0 && extent.length <= UINT32_MAX);
    put(output, static_cast<uint32_t>(extent.length), wire_state(extent.kind));
  }
  return head;
}

std::span<const std::byte> ReplyHead::bytes() const {
  if (!long_.empty()) return long_;
  return std::span(short_).first(short_bytes_);
}

}  // namespace gfraid::nbd
