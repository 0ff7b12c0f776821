#pragma once

#include <array>
#include <functional>
#include <span>

#include "journal/log_space.h"
#include "journal/member_write.h"

namespace gfraid {

// Writes that must reach their members all together, or not at all.
struct LoggedUpdate {
  std::span<MemberWrite> writes;
  Priority priority = Priority::urgent;
  // One for each sector that the writes change, or none. With them the commit may need no seal.
  std::span<const Telltale> telltales;
  // It is called once a cut can no longer undo the update, before anything goes in place, and
  // before a checkpoint can take it out of the log. That may be on any executor.
  const std::function<void()>* take_effect = nullptr;
};

// Blocks for each member number, which serve for one header after another.
using HeaderBlocks = std::array<Blocks, kMaxMembers>;

// Updates that enter the log together, as one record on each member that they touch. After a power
// cut, either all of them are redone or none. The methods are called in the order given here.
class GroupCommit {
 public:
  // Takes all of an update's writes, except those to failed members; or none, if they cannot share
  // this commit, or a log has no room for them.
  bool add(const LoggedUpdate& update, const LogSpace& space);
  // Takes the records' room in the logs.
  void enter(LogSpace& space, uint64_t sequence, uint64_t whole_through);

  uint64_t sequence() const { return header_.sequence; }
  Priority priority() const { return priority_; }
  bool needs_seal() const { return needs_seal_; }

  // These return when every member has done as asked, or has failed.
  Task<> write_records(HeaderBlocks& blocks);
  // Durably records on each of the commit's members that it, and all before it, are whole.
  Task<> seal(HeaderBlocks& blocks) const;
  Task<> write_in_place() const;

 private:
  struct Share {
    WriteRuns runs;
    uint64_t disk_offset = 0;
  };

  LogRecord header_;                // What the records have in common.
  RecycledMap<int, Share> shares_;  // By member number.
  RecycledVector<Telltale> telltales_;
  Priority priority_ = Priority::background;
  bool needs_seal_ = false;
  bool has_data_ = false;
  RecycledVector<const std::function<void()>*> effects_;
};

}  // namespace gfraid
