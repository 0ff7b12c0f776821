#include "frontend/nbd/stream.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/check.h"
#include "base/reactor.h"

namespace gfraid::nbd {
namespace {

// The bytes that a send or receive moved: 0 if the time ran out, and nothing if the peer is gone.
std::optional<size_t> bytes_moved(int result) {
  if (result > 0) return result;
  if (result == -ECANCELED || result == -EINTR) return 0;
  return std::nullopt;
}

msghdr message_for(Segments& segments) {
  msghdr message{};
  message.msg_iov = segments.next().data();
  message.msg_iovlen = segments.next().size();
  return message;
}

}  // namespace

Stream::Stream(int socket, const std::atomic<Phase>& phase)
    : socket_(socket),
      phase_(phase),
      buffer_(std::make_unique_for_overwrite<std::byte[]>(kBufferBytes)) {}

Task<bool> Stream::fill(size_t bytes, std::optional<Instant> deadline) {
  GFRAID_CHECK(bytes <= kBufferBytes);
  if (buffered_bytes() >= bytes) co_return true;
  std::memmove(buffer_.get(), buffer_.get() + begin_, buffered_bytes());
  end_ -= std::exchange(begin_, 0);
  // After a large write, read no further than asked. Another is likely to follow, and any of its
  // data that lands in this buffer has to be copied.
  const size_t limit = std::exchange(expect_payload_, false) ? bytes : kBufferBytes;
  while (end_ < bytes) {
    Reactor::Request transfer(deadline);
    io_uring_prep_recv(transfer.sqe(), socket_, buffer_.get() + end_, limit - end_, 0);
    const std::optional<size_t> received = bytes_moved(co_await transfer);
    if (received.value_or(0) == 0) co_return false;
    end_ += *received;
  }
  co_return true;
}

std::span<const std::byte> Stream::take(size_t bytes) {
  GFRAID_CHECK(bytes <= buffered_bytes());
  return {buffer_.get() + std::exchange(begin_, begin_ + bytes), bytes};
}

Task<bool> Stream::skip(size_t bytes) {
  while (bytes > 0) {
    const size_t step = std::min(bytes, kBufferBytes);
    const bool arrived = co_await fill(step);
    if (!arrived) co_return false;
    bytes -= take(step).size();
  }
  co_return true;
}

Task<std::optional<uint32_t>> Stream::receive(const Payload& payload, uint32_t sector_bytes) {
  size_t done = std::min<size_t>(buffered_bytes(), payload.length());
  incoming_.clear();
  incoming_.append(payload);
  incoming_.fill_from(take(done));
  if (incoming_.empty()) co_return payload.length();

  expect_payload_ = true;
  const Instant deadline = Reactor::current().now() + kPatience;
  while (!incoming_.empty()) {
    msghdr message = message_for(incoming_);
    Reactor::Request transfer(deadline);
    io_uring_prep_recvmsg(transfer.sqe(), socket_, &message, 0);
    const std::optional<size_t> received = bytes_moved(co_await transfer);
    if (!received) co_return std::nullopt;
    if (*received == 0) break;
    incoming_.advance(*received);
    done += *received;
  }

  const auto whole = static_cast<uint32_t>(round_down(done, sector_bytes));
  begin_ = 0;
  end_ = done - whole;
  incoming_.clear();
  incoming_.append(payload);
  incoming_.advance(whole);
  incoming_.drain_into({buffer_.get(), end_});
  co_return whole;
}

Task<std::optional<size_t>> Stream::send_some(Segments& segments, Instant deadline) {
  const msghdr message = message_for(segments);
  Reactor::Request transfer(deadline);
  io_uring_prep_sendmsg(transfer.sqe(), socket_, &message, MSG_NOSIGNAL);
  const std::optional<size_t> sent = bytes_moved(co_await transfer);
  segments.advance(sent.value_or(0));
  co_return sent;
}

Task<bool> Stream::send_all(std::span<const std::byte> bytes, Instant deadline) {
  Segments segments;
  segments.append(bytes);
  while (!segments.empty()) {
    const Instant now = Reactor::current().now();
    if (phase() == Phase::closing || now >= deadline) co_return false;
    const std::optional<size_t> sent = co_await send_some(segments, now + kPatience);
    if (!sent) co_return false;
  }
  co_return true;
}

void Stream::stop_sending() const { ::shutdown(socket_, SHUT_WR); }

void Stream::hang_up() const { ::shutdown(socket_, SHUT_RDWR); }

}  // namespace gfraid::nbd
