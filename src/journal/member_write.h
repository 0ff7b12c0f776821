#pragma once

#include <optional>
#include <span>

#include "base/range_set.h"
#include "base/signal.h"
#include "disk/member.h"
#include "format/log_record.h"

namespace gfraid {

// Blocks on their way to one member: the bytes `range` of `buffer`, whose byte 0 corresponds to
// `offset` in the member's data. With no buffer, the log gets a `mark` for that range.
struct MemberWrite {
  Member* member = nullptr;
  Buffer* buffer = nullptr;
  uint64_t offset = 0;
  Range range;
  std::optional<uint32_t> crc;  // The journal fills it in, unless the caller has it already.
  LogExtent::Kind mark = LogExtent::Kind::zeros;  // Only zeros go in place too.

  std::span<std::byte> bytes() const { return {buffer->data() + range.begin, range.size()}; }
  Range place() const { return {offset + range.begin, offset + range.end}; }

  // Adds one for each sector that differs from `old`, which lies as `buffer` does.
  void add_telltales(const Buffer& old, RecycledVector<Telltale>& telltales) const;
};

// One member's writes, in *runs*: neighbours that make one request, and one extent in the log. The
// writes must outlive it.
class WriteRuns {
 public:
  void push(const MemberWrite& write);
  void pop();

  Member& member() const { return *writes_.front()->member; }
  size_t write_count() const { return writes_.size(); }
  size_t run_count() const { return run_starts_.size(); }
  // Without the zeros.
  uint64_t data_bytes() const { return data_bytes_; }

  // Adds the runs to a record, and their bytes to the request that writes it.
  void log_into(LogRecord& record, DiskIo& io) const;
  void start_in_place(TaskGroup& group, Priority priority) const;

 private:
  std::span<const MemberWrite* const> run(size_t index) const;

  RecycledVector<const MemberWrite*> writes_;
  RecycledVector<size_t> run_starts_;  // Indexes into `writes_`.
  uint64_t data_bytes_ = 0;
};

// The buffers must not be changed afterwards: a member that has failed may still be reading them.
Task<> write_in_place(std::span<const MemberWrite> writes, Priority priority);

}  // namespace gfraid
