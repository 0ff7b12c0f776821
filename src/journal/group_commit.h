#pragma once

#include <array>
#include <span>

#include "journal/member_write.h"

namespace gfraid {

// The writing end of one member's log.
struct MemberLog {
  uint64_t used_bytes = 0;
  Blocks header;  // Reused for each record and seal, unless a failed disk may still be reading it.
};
using MemberLogs = std::array<MemberLog, kMaxMembers>;  // By member number.

// Updates that enter the log together, as one record on each member that they touch. After a power
// cut, either all of them are redone or none.
class GroupCommit {
 public:
  GroupCommit(MemberLogs& logs, uint64_t log_bytes) : logs_(logs), log_bytes_(log_bytes) {}

  // Takes all of an update's writes, except those to failed members; or none, if a record or a log
  // has no room for them.
  bool add(std::span<const MemberWrite> update);

  // Returns when every record is durable, or its member has failed.
  Task<> write(uint64_t epoch, uint64_t sequence);
  // Durably records on each of the commit's members that all its records were written.
  Task<> seal();

 private:
  struct Share {
    RecycledVector<const MemberWrite*> writes;
    uint64_t bytes = kBlockBytes;
  };

  Task<> send(int number, DiskIo io);

  MemberLogs& logs_;
  const uint64_t log_bytes_;
  LogRecord header_;                // What the records have in common.
  RecycledMap<int, Share> shares_;  // By member number.
};

}  // namespace gfraid
