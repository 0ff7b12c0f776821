#include "frontend/nbd/relay.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/threads.h"
#include "frontend/nbd/protocol.h"

namespace gfraid::nbd {
namespace {

// Past this, further requests wait in the driver.
constexpr size_t kMostUnansweredBytes = 16 * kMiB;

bool receive_all(const FileDescriptor& socket, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t got =
        TEMP_FAILURE_RETRY(::recv(socket.get(), bytes.data(), bytes.size(), MSG_WAITALL));
    if (got <= 0) return false;
    bytes = bytes.subspan(static_cast<size_t>(got));
  }
  return true;
}

// A peer that is gone shows where it is read from.
void send_all(const FileDescriptor& socket, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t sent =
        TEMP_FAILURE_RETRY(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent <= 0) return;
    bytes = bytes.subspan(static_cast<size_t>(sent));
  }
}

}  // namespace

Relay::Relay(FileDescriptor driver)
    : driver_(std::move(driver)), requests_(new_thread(&Relay::forward_requests, this)) {}

Relay::~Relay() {
  disconnect();
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  has_changed_.notify_all();
  ::shutdown(driver_.get(), SHUT_RDWR);
  requests_.join();
}

void Relay::disconnect() {
  ::shutdown(worker_.get(), SHUT_RDWR);
  if (replies_.joinable()) replies_.join();
}

// Requests that are in flight together have no order.
void Relay::connect(FileDescriptor worker) {
  disconnect();
  const std::lock_guard turn(sending_);
  worker_ = std::move(worker);
  std::unique_lock lock(mutex_);
  const auto unanswered = unanswered_;
  lock.unlock();
  replies_ = new_thread(&Relay::forward_replies, this);
  for (const auto& [cookie, request] : unanswered) {
    send_all(worker_, {request->bytes.get(), request->size});
  }
}

void Relay::forward_requests() {
  std::array<std::byte, kRequestBytes> header{};
  while (await_room() && receive_all(driver_, header)) {
    const std::optional<Command> command = parse_command(header, {});
    if (!command) break;
    const size_t size = header.size() + command->data_bytes;
    const bool is_read = command->request.operation == Operation::read;
    const auto request = std::make_shared<Request>();
    *request = {std::make_unique_for_overwrite<std::byte[]>(size), size,
                is_read ? command->request.length : 0};
    const std::span bytes(request->bytes.get(), size);
    std::ranges::copy(header, bytes.begin());
    if (!receive_all(driver_, bytes.subspan(header.size()))) break;

    const std::lock_guard turn(sending_);
    if (!command->disconnect) {
      const std::lock_guard lock(mutex_);
      if (unanswered_.emplace(command->cookie, request).second) unanswered_bytes_ += size;
    }
    send_all(worker_, bytes);
  }
}

bool Relay::await_room() {
  std::unique_lock lock(mutex_);
  has_changed_.wait(lock,
                    [this] { return is_ending_ || unanswered_bytes_ < kMostUnansweredBytes; });
  return !is_ending_;
}

void Relay::forward_replies() {
  std::vector<std::byte> bytes(kReplyBytes);
  while (receive_all(worker_, std::span(bytes).first(kReplyBytes))) {
    const SimpleReply reply = parse_reply(std::span(bytes).first<kReplyBytes>());
    const std::shared_ptr<const Request> request = find(reply.cookie);
    if (!request) return;
    const size_t size = kReplyBytes + (reply.has_failed ? 0 : request->reply_data_bytes);
    if (bytes.size() < size) bytes.resize(size);
    if (!receive_all(worker_, std::span(bytes).first(size).subspan(kReplyBytes))) return;
    forget(reply.cookie);
    send_all(driver_, std::span(bytes).first(size));
  }
}

std::shared_ptr<const Relay::Request> Relay::find(uint64_t cookie) {
  const std::lock_guard lock(mutex_);
  const auto found = unanswered_.find(cookie);
  return found != unanswered_.end() ? found->second : nullptr;
}

void Relay::forget(uint64_t cookie) {
  const std::lock_guard lock(mutex_);
  unanswered_bytes_ -= unanswered_.extract(cookie).mapped()->size;
  has_changed_.notify_all();
}

}  // namespace gfraid::nbd
