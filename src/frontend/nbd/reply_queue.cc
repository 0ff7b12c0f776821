#include "frontend/nbd/reply_queue.h"

#include <algorithm>
#include <climits>

#include "base/log.h"
#include "base/units.h"

namespace gfraid::nbd {
namespace {

constexpr uint32_t kSlowStepBytes = 128 * kKiB;

}  // namespace

void ReplyQueue::push(ReplyHead head, Permit place, Payload data) {
  if (client_gone_) return;
  replies_.push_back({.head = std::move(head),
                      .place = std::move(place),
                      .deadline = Executor::current().now() + kPatience,
                      .data_offset = data.offset(),
                      .data_bytes = data.length()});
  if (!client_slow_) replies_.back().data = std::move(data);
  changed_.notify_all();
}

void ReplyQueue::close() {
  closed_ = true;
  changed_.notify_all();
}

Task<> ReplyQueue::run() {
  while (!closed_ || !replies_.empty()) {
    if (replies_.empty()) {
      co_await changed_.wait();
      continue;
    }
    Task<bool> send = client_slow_ ? send_slowly() : send_promptly();
    const bool sent = co_await send;
    if (sent) continue;
    client_gone_ = true;
    replies_.clear();
    stream_.hang_up();
  }
}

// Sends as much of the queue as one system call takes, straight from the pool's buffers.
Task<bool> ReplyQueue::send_promptly() {
  outgoing_.clear();
  for (const Reply& reply : replies_) {
    outgoing_.append(reply.head.bytes());
    outgoing_.append(reply.data);
    if (outgoing_.next().size() == IOV_MAX) break;
  }
  outgoing_.advance(front_sent_bytes_);
  const std::optional<size_t> sent =
      co_await stream_.send_some(outgoing_, replies_.front().deadline);
  if (!sent) co_return false;

  client_slow_ = *sent == 0;
  front_sent_bytes_ += *sent;
  while (!replies_.empty() && front_sent_bytes_ >= replies_.front().bytes()) {
    front_sent_bytes_ -= replies_.front().bytes();
    replies_.pop_front();
  }
  co_return true;
}

// Gives up the replies' buffers, then empties the queue at whatever pace the client sets.
Task<bool> ReplyQueue::send_slowly() {
  // The rest of a sector that is partly sent is kept, so that no sector mixes two reads.
  const size_t head_bytes = replies_.front().head.bytes().size();
  const size_t data_sent_bytes = std::max(front_sent_bytes_, head_bytes) - head_bytes;
  auto done_bytes = static_cast<uint32_t>(std::min<uint64_t>(
      round_up(data_sent_bytes, volume_.info().sector_bytes), replies_.front().data_bytes));
  std::vector<std::byte> lead(head_bytes + done_bytes - std::exchange(front_sent_bytes_, 0));
  outgoing_.drain_into(lead);
  for (Reply& reply : replies_) reply.data = {};

  while (true) {
    bool sent = co_await stream_.send_all(lead);
    if (sent) sent = co_await send_data_again(replies_.front(), done_bytes);
    if (!sent) co_return false;
    replies_.pop_front();
    if (replies_.empty()) break;
    const std::span<const std::byte> head = replies_.front().head.bytes();
    lead.assign(head.begin(), head.end());
    done_bytes = 0;
  }
  client_slow_ = false;
  co_return true;
}

Task<bool> ReplyQueue::send_data_again(const Reply& reply, uint32_t done_bytes) {
  std::vector<std::byte> bytes;
  while (done_bytes < reply.data_bytes) {
    const uint32_t length = std::min(reply.data_bytes - done_bytes, kSlowStepBytes);
    Payload payload = co_await volume_.allocate_to_read(reply.data_offset + done_bytes, length);
    const Errno error = co_await volume_.read(payload);
    if (error != 0) {
      // The head has promised success, and the protocol has no other way to take that back.
      log::warning("dropping an NBD client, whose read failed in mid-reply: {}",
                   describe_errno(error));
      co_return false;
    }
    bytes.resize(length);
    payload.copy_to(bytes);
    payload = {};
    const bool sent = co_await stream_.send_all(bytes);
    if (!sent) co_return false;
    done_bytes += length;
  }
  co_return true;
}

}  // namespace gfraid::nbd
