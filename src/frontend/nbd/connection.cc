#include "frontend/nbd/connection.h"

#include <algorithm>
#include <cerrno>

#include "base/log.h"
#include "base/units.h"

namespace gfraid::nbd {
namespace {

// Up to this size, a copy costs less than a system call of its own.
constexpr uint32_t kSmallWriteBytes = 32 * kKiB;
// Bounds the memory that lists of extents take while they wait for a client.
constexpr size_t kMaxExtentListsInFlight = 16;

static_assert(kMaxOptionBytes <= Stream::kBufferBytes);

}  // namespace

Task<bool> shake_hands(Stream& stream, Handshake& handshake, Instant deadline) {
  while (true) {
    const bool sent = co_await stream.send_all(handshake.output(), deadline);
    const size_t wanted_bytes = handshake.wanted_bytes();
    if (!sent || wanted_bytes == 0) co_return sent;
    const bool arrived = co_await stream.fill(wanted_bytes, deadline);
    if (!arrived) co_return false;
    if (stream.phase() != Phase::serving) handshake.announce_shutdown();
    handshake.receive(stream.take(wanted_bytes));
  }
}

Connection::Connection(Stream& stream, Volume& volume, Terms terms)
    : stream_(stream),
      volume_(volume),
      terms_(terms),
      discards_(volume, Executor::current()),
      window_(volume.info().max_payload_bytes / 2),
      replies_(stream, volume) {}

Task<> Connection::transmit() {
  TaskGroup sender;
  sender.spawn(replies_.run());
  for (bool open = true; open && stream_.phase() != Phase::closing;) {
    open = co_await receive_command();
  }
  co_await requests_.join();
  replies_.close();
  co_await sender.join();
}

Task<bool> Connection::receive_command() {
  const bool arrived = co_await stream_.fill(kRequestBytes);
  if (!arrived) co_return false;
  const std::optional<Command> command =
      parse_command(stream_.take(kRequestBytes).first<kRequestBytes>(), terms_);
  if (!command) log::warning("dropping an NBD client, which sent something that is not a request");
  if (!command || command->disconnect) co_return false;

  const BlockRequest& request = command->request;
  Permit place = co_await window_.acquire(window_bytes(request));
  const std::optional<Errno> answer =
      stream_.phase() == Phase::serving ? answer_without_volume(info(), request) : ESHUTDOWN;
  if (answer) co_return co_await receive_unwanted(*command, std::move(place), *answer);
  if (request.operation == Operation::write) {
    co_return co_await receive_write(*command, std::move(place));
  }
  if (request.operation == Operation::extents) {
    requests_.spawn(describe(*command, std::move(place)));
  } else if (request.operation != Operation::read) {
    requests_.spawn(execute(*command, std::move(place)));
  } else if (!replies_.client_gone()) {
    Payload payload =
        co_await volume_.allocate_to_read(request.offset, static_cast<uint32_t>(request.length));
    requests_.spawn(read(*command, std::move(place), std::move(payload)));
  }
  co_return true;
}

Task<bool> Connection::receive_unwanted(const Command& command, Permit place, Errno answer) {
  if (command.data_bytes > std::max(kMaxSkipBytes, volume_.info().max_payload_bytes)) {
    log::warning("dropping an NBD client, which sent a write of {} bytes; the limit is {}",
                 command.data_bytes, volume_.info().max_payload_bytes);
    co_return false;
  }
  const bool skipped = co_await stream_.skip(command.data_bytes);
  if (skipped)
    replies_.push({command.cookie, command.has_structured_reply, answer}, std::move(place));
  co_return skipped;
}

// A small write is received into the stream's buffer before it takes pool buffers. A large one is
// received straight into pool buffers. If the client is too slow for that, what has arrived is
// written, and the rest is handled like small writes.
Task<bool> Connection::receive_write(const Command& command, Permit place) {
  const auto write = std::make_shared<Write>();
  *write = {command.cookie, std::move(place), command.request.fua};
  bool buffer_first = command.request.length <= kSmallWriteBytes;
  const uint64_t end = command.request.offset + command.request.length;
  for (uint64_t offset = command.request.offset; offset < end;) {
    uint32_t length = part_bytes(offset, end - offset);
    if (buffer_first) {
      length = std::min<uint32_t>(length, Stream::kBufferBytes);
      const bool arrived = co_await stream_.fill(length);
      if (!arrived) co_return false;
    }
    Payload payload = co_await volume_.allocate(offset, length);
    const std::optional<uint32_t> received = co_await stream_.receive(payload, info().sector_bytes);
    if (!received) co_return false;
    if (*received < length) buffer_first = true;
    if (*received == 0) continue;
    payload.truncate(*received);
    offset += *received;
    ++write->unfinished;
    requests_.spawn(write_part(write, std::move(payload)));
  }
  finish_part(*write);
  co_return true;
}

// The volume as this client may use it.
VolumeInfo Connection::info() const {
  VolumeInfo info = volume_.info();
  if (terms_.ignores_sectors) info.sector_bytes = kSectorBytes;
  return info;
}

size_t Connection::window_bytes(const BlockRequest& request) const {
  const size_t capacity = window_.capacity();
  if (request.operation == Operation::extents) return capacity / kMaxExtentListsInFlight;
  const uint64_t held_bytes = request.operation == Operation::read
                                  ? round_up(request.length, volume_.info().chunk_bytes)
                                  : 0;
  return std::clamp<uint64_t>(held_bytes, capacity / kMaxRequestsInFlight, capacity);
}

// A huge write is cut between stripes, so that it does not need all the buffers at once.
uint32_t Connection::part_bytes(uint64_t offset, uint64_t remaining_bytes) const {
  const VolumeInfo& info = volume_.info();
  const uint64_t limit = round_up(info.max_payload_bytes / 4, info.chunk_bytes);
  if (remaining_bytes <= limit) return static_cast<uint32_t>(remaining_bytes);
  const uint64_t boundary = round_down(offset + limit, info.stripe_bytes);
  return static_cast<uint32_t>(boundary > offset ? boundary - offset : limit);
}

Task<> Connection::read(Command command, Permit place, Payload payload) {
  const Errno error = co_await volume_.read(payload);
  if (error == 0) {
    replies_.push(ReplyHead::of_read(command), std::move(place), std::move(payload));
  } else {
    replies_.push({command.cookie, command.has_structured_reply, error}, std::move(place));
  }
}

Task<> Connection::describe(Command command, Permit place) {
  const size_t most = command.wants_one_extent ? 1 : kMaxExtents;
  const std::vector<Extent> extents =
      co_await volume_.extents(command.request.offset, command.request.length, most);
  replies_.push(ReplyHead::of_extents(command.cookie, extents), std::move(place));
}

Task<> Connection::write_part(std::shared_ptr<Write> write, Payload payload) {
  const Errno error = co_await volume_.write(std::move(payload), write->fua);
  if (error != 0) write->error = error;
  finish_part(*write);
}

Task<> Connection::execute(Command command, Permit place) {
  const Errno error = co_await execute_without_payload(volume_, discards_, command.request);
  replies_.push({command.cookie, false, error}, std::move(place));
}

void Connection::finish_part(Write& write) {
  if (--write.unfinished == 0)
    replies_.push({write.cookie, false, write.error}, std::move(write.place));
}

}  // namespace gfraid::nbd
