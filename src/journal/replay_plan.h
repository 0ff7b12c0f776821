// Decides which commits a start redoes, and which logs are damaged. No I/O.
//
// Commits are written one at a time, and none goes in place before it is whole and sealed. So only
// the last commit, L, can be torn:
//
//   L is sealed   some readable log lacks L, and nothing older   L
//   -----------   --------------------------------------------   ---------------------------
//   yes           either way                                     is redone
//   no            no                                             is redone
//   no            yes                                            is torn, and is discarded
//
// A log *lacks* a commit that names its member, but that lies past the log's end. Then, of each
// log:
//
//   lacks a commit   ends in a    k active members have   the log
//   that is redone   read error   neither fault
//   --------------   ----------   ---------------------   -----------------------------------------
//   no               no           either way              is replayed
//   no               yes          yes                     is replayed: k logs show every commit
//   no               yes          no                      is damaged: it may hide a commit
//   yes              either way   either way              is damaged
//
// Members with damaged logs are dropped, if k active ones remain. Else the admin must decide.
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <span>

#include "format/label.h"

namespace gfraid {

using MemberNumbers = std::bitset<kMaxMembers>;

// What was found in one member's log.
struct LogSummary {
  int member_number = 0;
  bool is_active = true;
  bool is_unreadable = false;                 // It ends in a read error.
  std::map<uint64_t, MemberNumbers> commits;  // By sequence: the members that each record names.
  uint64_t sealed_sequence = 0;               // Zero if it has no seal.
  MemberNumbers sealed_members;

  uint64_t last_sequence() const { return commits.empty() ? 0 : commits.rbegin()->first; }
};

struct ReplayPlan {
  uint64_t last_to_redo = 0;  // A commit's sequence number.
  bool last_is_torn = false;
  MemberNumbers damaged;
  bool can_drop_damaged = true;
};

// `logs` has one for every live member.
ReplayPlan plan_replay(std::span<const LogSummary> logs, int data_members);

}  // namespace gfraid
