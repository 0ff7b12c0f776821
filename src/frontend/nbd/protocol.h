// The NBD protocol's messages, as doc/proto.md of the NetworkBlockDevice project defines them: the
// fixed newstyle handshake, simple and structured replies, and block status. Nothing here does I/O
// or trusts its input.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/units.h"
#include "frontend/request.h"
#include "frontend/volume.h"

namespace gfraid::nbd {

inline constexpr uint32_t kMaxOptionBytes = 64 * kKiB;
// The data of an option or a write that is refused is read and thrown away, up to this much.
inline constexpr uint32_t kMaxSkipBytes = 64 * kMiB;
inline constexpr size_t kRequestBytes = 28;
inline constexpr size_t kReplyBytes = 16;  // Of a simple one, without its data.
// In one reply to a request for block status. The client asks again for the rest.
inline constexpr size_t kMaxExtents = 512;

// What a client has asked for in its handshake.
struct Terms {
  bool structured_replies = false;
  bool block_status = false;  // Of base:allocation, the only metadata context.
  // It has not asked for the block sizes, as nbd-client does not, and so may take sectors for 512
  // bytes.
  bool ignores_sectors = false;
};

// The server's side of the handshake. Send output(), give receive() the next wanted_bytes() from
// the client, and repeat for as long as that is not zero.
class Handshake {
 public:
  // With `needs_tls`, the client is told nothing until it has started that.
  Handshake(std::string export_name, const VolumeInfo& volume, bool needs_tls = false);

  std::span<const std::byte> output() const { return output_; }
  // At most kMaxOptionBytes.
  size_t wanted_bytes() const;
  void receive(std::span<const std::byte> input);
  // Every option from now on, but ABORT, is refused.
  void announce_shutdown() { shutting_down_ = true; }
  // Whether transmission follows the last output. If not, the connection is to be closed.
  bool succeeded() const { return state_ == State::succeeded; }
  Terms terms() const { return terms_; }

  // Whether TLS follows the last output instead. The handshake then goes on inside that.
  bool starts_tls() const { return state_ == State::starting_tls; }
  void resume_inside_tls();

 private:
  enum class State { client_flags, option_header, option_data, starting_tls, succeeded, failed };

  void receive_client_flags(std::span<const std::byte> input);
  void receive_option_header(std::span<const std::byte> input);
  void receive_option_data(std::span<const std::byte> input);
  void refuse_long_option();
  void answer_option(std::span<const std::byte> data);
  void answer_export_name(std::span<const std::byte> name);
  void answer_start_tls(std::span<const std::byte> data);
  void answer_list(std::span<const std::byte> data);
  void answer_info(std::span<const std::byte> data);
  void answer_structured_reply(std::span<const std::byte> data);
  void answer_meta_context(std::span<const std::byte> data);
  void refuse_unknown_export();
  bool is_export(std::span<const std::byte> name) const;
  template <class... Fields>
  void reply(uint32_t type, const Fields&... fields);

  std::string export_name_;
  VolumeInfo volume_;
  State state_ = State::client_flags;
  Terms terms_;
  bool needs_tls_;
  bool has_tls_ = false;
  bool pad_export_info_ = true;
  bool shutting_down_ = false;
  uint32_t option_ = 0;
  uint32_t option_bytes_ = 0;
  uint32_t unread_bytes_ = 0;  // Of the option's data.
  std::vector<std::byte> output_;
};

uint16_t transmission_flags(const VolumeInfo& volume, Terms terms = {});

struct Command {
  uint64_t cookie = 0;
  BlockRequest request;
  uint32_t data_bytes = 0;  // What follows the header, whether or not the request is valid.
  bool disconnect = false;
  bool has_structured_reply = false;  // Even if the request is not valid.
  bool wants_one_extent = false;
};

// Nothing if the client is not speaking NBD.
std::optional<Command> parse_command(std::span<const std::byte, kRequestBytes> header, Terms terms);

struct SimpleReply {
  uint64_t cookie = 0;
  bool has_failed = false;
};

// For a reply of gfraid's own.
SimpleReply parse_reply(std::span<const std::byte, kReplyBytes> header);

// All of a reply but the data of a read. A structured reply always has a single chunk.
class ReplyHead {
 public:
  // The reply to a command that returns nothing, or has failed.
  ReplyHead(uint64_t cookie, bool is_structured, Errno error);
  // What goes before the data of a read that has succeeded.
  static ReplyHead of_read(const Command& command);
  static ReplyHead of_extents(uint64_t cookie, std::span<const Extent> extents);

  std::span<const std::byte> bytes() const;

 private:
  static constexpr size_t kShortBytes = 28;

  ReplyHead() = default;
  template <class... Fields>
  void assign(const Fields&... fields);

  // Only a list of extents takes an allocation.
  std::array<std::byte, kShortBytes> short_{};
  uint8_t short_bytes_ = 0;
  std::vector<std::byte> long_;
};

}  // namespace gfraid::nbd
