#include "ssd.h"

#include <utility>

namespace gfraid::modelled {

void Ssd::submit(const Request& request) {
  const Operation operation = request.operation;
  Seconds ready = std::max(request.arrival, flush_ends_);
  if (operation != Operation::flush) {
    Seconds& channel = *std::ranges::min_element(channel_free_);
    channel = std::max(channel, ready) + slowness_ * kAccessTime;
    ready = channel;
    busy_time_ += std::max(slowness_ * kAccessTime / kChannels,
                           transfer_time(request.bytes, kLinkBytesPerSecond));
    is_dirty_ |= operation != Operation::read;
  }
  const bool flushes = operation != Operation::read && operation != Operation::write;
  if (flushes && std::exchange(is_dirty_, false)) {
    const Seconds drained = std::max({ready, link_free_, std::ranges::max(channel_free_)});
    flush_ends_ = drained + slowness_ * kFlushTime;
    ready = flush_ends_;
    busy_time_ += slowness_ * kFlushTime;
  }
  answer(request, ready, kLinkBytesPerSecond);
}

}  // namespace gfraid::modelled
