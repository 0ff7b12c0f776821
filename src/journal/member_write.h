#pragma once

#include <span>

#include "base/range_set.h"
#include "base/signal.h"
#include "disk/member.h"
#include "format/log_record.h"

namespace gfraid {

// Blocks on their way to one member: the bytes `range` of `buffer`, whose byte 0 corresponds to
// `offset` in the member's data. With no buffer, that range is zeroed.
struct MemberWrite {
  Member* member = nullptr;
  Buffer* buffer = nullptr;
  uint64_t offset = 0;
  Range range;
  uint32_t crc = 0;  // The journal fills it in.

  std::span<std::byte> bytes() const { return {buffer->data() + range.begin, range.size()}; }

  LogExtent extent() const {
    return {offset + range.begin, range.size(),
            buffer != nullptr ? LogExtent::Kind::data : LogExtent::Kind::zeros, crc};
  }

  Task<> perform(Priority priority) const {
    if (buffer != nullptr) return member->write(*buffer, offset, range, priority);
    return member->zero({offset + range.begin, offset + range.end});
  }
};

inline Task<> write_in_place(std::span<const MemberWrite> writes, Priority priority) {
  TaskGroup group;
  for (const MemberWrite& write : writes) group.spawn(write.perform(priority));
  co_await group.join();
}

}  // namespace gfraid
