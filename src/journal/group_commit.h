#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "journal/member_write.h"

namespace gfraid {

// How much of each member's log is in use, by member number.
using LogFill = std::array<uint64_t, kMaxMembers>;

// Updates that enter the log together, as one record on each member that they touch. After a power
// cut, either all of them are redone or none.
class GroupCommit {
 public:
  GroupCommit(LogFill& fill, uint64_t log_bytes) : fill_(fill), log_bytes_(log_bytes) {}

  // Takes all of an update's writes, except those to failed members; or none, if a record or a log
  // has no room for them.
  bool add(std::span<const MemberWrite> update);

  // Returns when every record is durable, or its member has failed.
  Task<> write(uint64_t epoch, uint64_t sequence);
  // Tells those members that the commit is whole, durably.
  Task<> seal();

 private:
  struct Share {
    std::vector<const MemberWrite*> writes;
    uint64_t bytes = kBlockBytes;
  };

  LogFill& fill_;
  const uint64_t log_bytes_;
  LogRecord header_;             // What the records have in common.
  std::map<int, Share> shares_;  // By member number.
};

}  // namespace gfraid
